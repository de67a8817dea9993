#pragma once

#include "files/formats/file.hpp"

namespace gsyn {

inline constexpr Index most_unpacked_bytes = Index{1} << 30;

/// A file whose name ends in .gz is read from an unpacked copy, which has no name and goes with the process.
InputFile open_unpacked(const std::filesystem::path& path);

}  // namespace gsyn
