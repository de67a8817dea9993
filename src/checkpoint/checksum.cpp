#include "checkpoint/checksum.hpp"

#include <zlib.h>

#include <vector>

namespace gsyn {

unsigned long checksum(const InputFile& file, Range bytes, unsigned long start) {
  constexpr Index at_once = Index{1} << 20;
  std::vector<std::byte> buffer;
  for (Index first = bytes.begin; first < bytes.end; first += at_once) {
    buffer.resize(std::min(at_once, bytes.end - first));
    file.read_at(first, buffer);
    start = crc32(start, reinterpret_cast<const Bytef*>(buffer.data()), buffer.size());
  }
  return start;
}

}  // namespace gsyn
