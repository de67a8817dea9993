#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>

#include "core/index.hpp"

namespace gsyn {

/// Gives bytes in memory a path of their own, which an InputFile can open for as long as this lasts.
class MemoryFile {
 public:
  struct Contents {
    Index bytes = 0;
    std::function<void(Index offset, std::span<std::byte> into)> read;  ///< on several threads at once
  };

  /// The path ends with `name`.
  MemoryFile(const std::string& name, Contents contents);
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile();

  const std::filesystem::path& path() const { return path_; }
  /// Null for any other path.
  static std::shared_ptr<const Contents> find(const std::filesystem::path& path);

 private:
  std::filesystem::path path_;
};

}  // namespace gsyn
