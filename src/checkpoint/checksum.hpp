#pragma once

#include "formats/file.hpp"
#include "ops/window.hpp"

namespace gsyn {

/// The CRC-32 of some bytes of a file, going on from `start`.
unsigned long checksum(const InputFile& file, Range bytes, unsigned long start = 0);

}  // namespace gsyn
