#pragma once

#include <filesystem>
#include <vector>

#include "core/index.hpp"

namespace gsyn {

/// What the file system tells of a file's contents, without their being read. A missing file has only zeros.
struct FileStamp {
  Index bytes = 0;
  std::int64_t modified_ns = 0;
  std::int64_t changed_ns = 0;  ///< no program can set it back, but a new name or mode changes it too

  static FileStamp of(const std::filesystem::path& path);
  bool operator==(const FileStamp&) const = default;
};

/// The files behind one path in the params, with their stamps from when the model was loaded.
class DataFiles {
 public:
  /// With a `folder`, their names below that are part of the data.
  explicit DataFiles(std::vector<std::filesystem::path> paths, std::filesystem::path folder = {});

  const std::vector<std::filesystem::path>& paths() const { return paths_; }
  const std::vector<FileStamp>& stamps() const { return stamps_; }
  const std::filesystem::path& folder() const { return folder_; }
  /// Call it after reading. A file that is gone passes, since it has not given other data.
  bool is_unchanged(std::size_t i) const;
  /// Throws InputError otherwise.
  void require_unchanged(std::size_t i) const;

 private:
  std::vector<std::filesystem::path> paths_;
  std::vector<FileStamp> stamps_;
  std::filesystem::path folder_;
};

}  // namespace gsyn
