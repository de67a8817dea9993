#pragma once

#include "files/formats/file.hpp"

namespace gsyn {

/// Disk space that is set aside until this object ends, so that weights still fit when other files have filled the
/// disk. It is a file without a name, which even a kill cannot leave behind. Not every file system has those.
class SpaceReserve {
 public:
  SpaceReserve() = default;
  SpaceReserve(const std::filesystem::path& folder, Index bytes);

 private:
  std::unique_ptr<std::FILE, FileCloser> file_;
};

}  // namespace gsyn
