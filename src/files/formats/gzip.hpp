#pragma once

#include "files/formats/file.hpp"

namespace gsyn {

struct UnpackedFile {
  InputFile file;
  std::filesystem::path contents;  ///< what a library opens, for as long as `file` lasts
};

/// A file whose name ends in .gz is read from an unpacked copy, which has no name and goes with the process.
UnpackedFile open_unpacked(const std::filesystem::path& path);

}  // namespace gsyn
