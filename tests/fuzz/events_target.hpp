#pragma once

#include <algorithm>
#include <vector>

#include "files/events/binning.hpp"
#include "files/events/readers.hpp"
#include "target.hpp"

namespace gsyn::fuzz {

/// Reads a recording, and checks its frames against the events that the reader gave.
inline int check_recording(void (*reader)(const InputFile&, const EventVisitor&), std::span<const std::uint8_t> bytes) {
  const MemoryFile memory(bytes);
  const InputFile file(memory.path());
  std::vector<CameraEvent> events;
  try {
    reader(file, [&](std::span<const CameraEvent> more) { events.insert(events.end(), more.begin(), more.end()); });
  } catch (const InputError&) {
    return 0;
  }
  require(events.size() * 4 <= bytes.size(), "a recording has more events than its file has room for");

  const Binning binning{.height = 6, .width = 8, .bin_width = 1000, .frames = 16, .trims = true};
  Index earliest = std::numeric_limits<Index>::max();
  bool fits = true;
  for (const CameraEvent& event : events) {
    earliest = std::min(earliest, event.t);
    fits = fits && event.x >= 0 && event.x < binning.width && event.y >= 0 && event.y < binning.height &&
           event.p >= -1 && event.p <= 1;
  }
  std::optional<BinnedEvents> binned;
  try {
    binned.emplace([&](const EventVisitor& visit) { visit(events); }, binning, "");
  } catch (const InputError&) {
    require(!fits, "good events were refused");
    return 0;
  }
  require(fits, "a bad event was taken");

  std::vector<std::vector<float>> expected(*binning.frames, std::vector<float>(binning.cells()));
  for (const CameraEvent& event : events) {
    const auto frame = (static_cast<std::uint64_t>(event.t) - static_cast<std::uint64_t>(earliest)) / binning.bin_width;
    if (frame < expected.size()) ++expected[frame][(event.y * binning.width + event.x) * 2 + (event.p > 0 ? 1 : 0)];
  }
  std::vector<float> cells(binning.cells());
  for (Index frame = 0; frame < *binning.frames; ++frame) {
    binned->draw(frame, cells);
    require(cells == expected[frame], "a frame does not count its events");
  }
  return 0;
}

}  // namespace gsyn::fuzz
