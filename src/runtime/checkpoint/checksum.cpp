#include "runtime/checkpoint/checksum.hpp"

#include <zlib.h>

#include <vector>

namespace gsyn {

unsigned long checksum(std::span<const std::byte> bytes, unsigned long start) {
  // zlib starts again for a null pointer.
  return bytes.empty() ? start : crc32_z(start, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

unsigned long checksum(const InputFile& file, Range bytes, unsigned long start) {
  constexpr Index at_once = Index{1} << 20;
  std::vector<std::byte> buffer;
  for (Index first = bytes.begin; first < bytes.end; first += at_once) {
    buffer.resize(std::min(at_once, bytes.end - first));
    file.read_at(first, buffer);
    start = checksum(buffer, start);
  }
  return start;
}

}  // namespace gsyn
