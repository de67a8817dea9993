#include <algorithm>
#include <cmath>
#include <optional>

#include "files/formats/pvp_reader.hpp"
#include "files/formats/pvp_writer.hpp"
#include "target.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace gsyn;
  const fuzz::MemoryFile file({data, size});
  std::optional<PvpReader> reader;
  try {
    reader.emplace(file.path());
  } catch (const InputError&) {
    return 0;
  }
  // A file that was accepted must be readable to its end, and its copy must read the same.
  PvpHeader header = reader->header();
  const Index length = header.frame_values();
  fuzz::require(header.is_sparse() || header.frames * length <= static_cast<Index>(size),
                "a file has more values than bytes");
  header.frames = std::min(header.frames, fuzz::most_values / length);
  if (header.frames == 0) return 0;
  std::vector<float> values(header.frames * length);
  const fuzz::MemoryFile copy;
  PvpWriter writer(OutputFile(copy.path(), 0), header);
  for (Index frame = 0; frame < header.frames; ++frame) {
    const std::span<float> part = std::span(values).subspan(frame * length, length);
    writer.append(reader->read(frame, part.data()), part);
  }
  writer.close();

  PvpReader again(copy.path());
  fuzz::require(again.header() == header, "a copy has another header");
  std::vector<float> copied(values.size());
  for (Index frame = 0; frame < header.frames; ++frame) again.read(frame, &copied[frame * length]);
  const auto same = [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  fuzz::require(header.compressed || std::ranges::equal(values, copied, same), "a copy has other values");
  return 0;
}
