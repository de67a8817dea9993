#pragma once

#include <memory>
#include <string>
#include <vector>

#include "files/formats/zip_directory.hpp"

namespace gsyn {

/// One file within a zip archive, read from its start to its end. Its InputErrors name the archive.
class ZipMember {
 public:
  ZipMember(const InputFile& archive, const std::string& name);

  /// Of the first thousand members.
  static std::vector<std::string> names_in(const InputFile& archive);

  /// As the archive states it. No memory should be taken on its word.
  Index size() const { return entry_.size; }
  void read(std::span<std::byte> into);
  /// Throws unless all of it has been read, and its checksum is right.
  void finish() const;

 private:
  struct Inflater;

  void take_stored(std::span<std::byte> into);
  void unpack(std::span<std::byte> into);
  [[noreturn]] void damaged(const char* fault) const;

  InputFile archive_;
  ZipEntry entry_;
  std::shared_ptr<Inflater> inflater_;  // none for a member that is stored as it is
  Index next_stored_ = 0;
  Index stored_end_ = 0;
  Index position_ = 0;
  std::uint64_t checksum_ = 0;
};

}  // namespace gsyn
