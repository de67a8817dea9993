#include "events_target.hpp"
#include "files/events/npz_frames.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace gsyn;
  const ArrayLayout layout{.microseconds = 1, .needs_y = false, .needs_p = false};
  fuzz::check_recording([&](const auto& file, const auto& visit) { read_npz_events(file, visit, layout); },
                        {data, size});

  const fuzz::MemoryFile memory({data, size});
  const Binning binning{.height = 1, .width = 2, .frames = 4, .trims = true, .sensor = std::array<Index, 2>{2, 3}};
  try {
    const BinnedEvents frames = read_npz_frames(InputFile(memory.path()), binning);
    fuzz::require(frames.frames() <= binning.frames, "frames were not trimmed");
    std::vector<float> cells(binning.cells());
    for (Index frame = 0; frame < frames.frames(); ++frame) {
      frames.draw(frame, cells);
      fuzz::require(std::ranges::all_of(cells, [](float count) { return count >= 0; }), "a count is negative or NaN");
    }
  } catch (const InputError&) {
    return 0;
  }
  return 0;
}
