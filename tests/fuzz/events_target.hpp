#pragma once

#include <algorithm>
#include <vector>

#include "files/events/binning.hpp"
#include "files/events/readers.hpp"
#include "target.hpp"

namespace gsyn::fuzz {

/// Equal shares hold every event.
inline void check_shares(const std::vector<CameraEvent>& events, Binning binning) {
  binning.trims = false;
  for (const Binning::Split split : {Binning::Split::by_time, Binning::Split::by_number}) {
    binning.split = split;
    const BinnedEvents shares([&](const EventVisitor& visit) { visit(events); }, binning, "");
    std::size_t count = 0;
    for (Index frame = 0; frame < *binning.frames; ++frame) count += shares.cells_of(frame).size();
    require(count == events.size(), "equal shares have lost an event");
  }
}

/// Reads a recording, and checks its frames against the events that the reader gave.
inline int check_recording(const std::function<void(const InputFile&, const EventVisitor&)>& reader,
                           std::span<const std::uint8_t> bytes) {
  constexpr std::size_t most_events_in_a_byte = 6;  // in a vector of EVT 3.0
  const MemoryFile memory(bytes);
  const InputFile file(memory.path());
  std::vector<CameraEvent> events;
  try {
    reader(file, [&](std::span<const CameraEvent> more) {
      if (std::ssize(events) > most_values) throw InputError("that will do");
      events.insert(events.end(), more.begin(), more.end());
    });
  } catch (const InputError&) {
    return 0;
  }
  const std::string_view start(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  const bool may_be_packed = start.starts_with("#!AER-DAT4") || start.find("PK") != std::string_view::npos;
  require(may_be_packed || events.size() <= most_events_in_a_byte * bytes.size(),
          "a recording has more events than its file has room for");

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
  check_shares(events, binning);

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
