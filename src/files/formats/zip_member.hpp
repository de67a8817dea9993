#pragma once

#include <memory>
#include <string>
#include <vector>

#include "files/formats/file.hpp"

namespace gsyn {

/// One file within a zip archive, read from its start to its end. Its InputErrors name the archive.
class ZipMember {
 public:
  ZipMember(const InputFile& archive, const std::string& name);

  /// Of the first thousand members.
  static std::vector<std::string> names_in(const InputFile& archive);

  /// As the archive states it. No memory should be taken on its word.
  Index size() const { return size_; }
  void read(std::span<std::byte> into);
  /// Throws unless all of it has been read, and its checksum is right.
  void finish();

 private:
  using Archive = std::unique_ptr<void, int (*)(void*)>;

  static Archive open(const InputFile& archive);
  [[noreturn]] void damaged(const char* fault) const;

  Archive archive_;
  std::string path_;
  std::string name_;
  Index size_ = 0;
  Index position_ = 0;
};

}  // namespace gsyn
