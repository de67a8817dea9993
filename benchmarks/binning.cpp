// Events a second on one core, by its own CPU time: sorting a recording into frames and drawing each of them, from
// memory and from a file of each format. docs/performance.md has the figures.

#include <benchmark/benchmark.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "files/events/binning.hpp"
#include "files/events/readers.hpp"

namespace gsyn {
namespace {

// A lively scene before a DVS128: a million events a second for four seconds, in frames of a millisecond.
constexpr Index event_count = 4'000'000;
constexpr Binning binning{.height = 128, .width = 128, .bin_width = 1000};

using Events = std::vector<CameraEvent>;

Events make_events() {
  std::mt19937 random(1);
  const auto below = [&random](Index end) { return static_cast<Index>(random() % end); };
  Events events(event_count);
  Index time = 0;
  for (CameraEvent& event : events) event = {below(binning.width), below(binning.height), time += below(3), below(2)};
  return events;
}

void append_little_endian(std::string& bytes, Index number, int length) {
  for (int i = 0; i < length; ++i) bytes += static_cast<char>(number >> 8 * i);
}

// With the types that tonic gives its events.
std::string as_npy(const Events& events) {
  const std::string header = fmt::format(
      "{{'descr': [('x', '<i2'), ('y', '<i2'), ('t', '<i8'), ('p', '|b1')], 'fortran_order': False, 'shape': ({},)}}\n",
      events.size());
  std::string bytes = "\x93NUMPY";
  append_little_endian(bytes, 1, 2);
  append_little_endian(bytes, std::ssize(header), 2);
  bytes += header;
  for (const CameraEvent& event : events) {
    append_little_endian(bytes, event.x | event.y << 16, 4);
    append_little_endian(bytes, event.t, 8);
    append_little_endian(bytes, event.p, 1);
  }
  return bytes;
}

std::string as_nmnist(const Events& events) {
  std::string bytes;
  for (const CameraEvent& event : events) {
    for (const Index byte : {event.x, event.y, event.p << 7 | event.t >> 16, event.t >> 8, event.t})
      bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::string as_aedat(const Events& events) {
  constexpr Index per_packet = 1000;
  static_assert(event_count % per_packet == 0);
  std::string bytes = "#!AER-DAT3.1\r\n#Format: RAW\r\n#!END-HEADER\r\n";
  for (Index i = 0; i < std::ssize(events); ++i) {
    if (i % per_packet == 0) {
      for (const Index word : std::initializer_list<Index>{1, 8, 4, 0, per_packet, per_packet, per_packet})
        append_little_endian(bytes, word, 4);
    }
    append_little_endian(bytes, events[i].x << 17 | events[i].y << 2 | events[i].p << 1 | 1, 4);
    append_little_endian(bytes, events[i].t, 4);
  }
  return bytes;
}

void time_binning(benchmark::State& state, const std::function<void(const EventVisitor&)>& read) {
  std::vector<float> cells(binning.cells());
  for ([[maybe_unused]] const auto round : state) {
    const BinnedEvents binned(read, binning, "the recording");
    for (Index frame = 0, end = binned.frames(); frame < end; ++frame) {
      binned.draw(frame, cells);
      benchmark::DoNotOptimize(cells.data());
    }
  }
  state.SetItemsProcessed(state.iterations() * event_count);
}

void from_memory(benchmark::State& state, bool shuffled) {
  Events events = make_events();
  if (shuffled) std::ranges::shuffle(events, std::mt19937(2));
  time_binning(state, [&events](const EventVisitor& visit) { visit(events); });
}

// The file is in the page cache.
void from_file(benchmark::State& state, const char* ending, std::string (*encode)(const Events&)) {
  const auto path = std::filesystem::temp_directory_path() / fmt::format("gsyn-binning-{}{}", getpid(), ending);
  OutputFile file(path);
  file.append(encode(make_events()));
  file.close();
  time_binning(state, [&path](const EventVisitor& visit) { read_events(path, visit); });
  std::filesystem::remove(path);
}

BENCHMARK_CAPTURE(from_memory, in_order, false)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(from_memory, shuffled, true)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(from_file, npy, ".npy", as_npy)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(from_file, nmnist, ".bin", as_nmnist)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(from_file, aedat, ".aedat", as_aedat)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace gsyn

BENCHMARK_MAIN();
