#pragma once

#include "compute/ops/window.hpp"
#include "files/formats/file.hpp"

namespace gsyn {

/// The CRC-32 of some bytes, going on from `start`.
unsigned long checksum(std::span<const std::byte> bytes, unsigned long start = 0);
unsigned long checksum(const InputFile& file, Range bytes, unsigned long start = 0);

}  // namespace gsyn
