#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compute/ops/clock.hpp"
#include "compute/ops/window.hpp"
#include "core/box.hpp"
#include "core/halo.hpp"

namespace gsyn {

/// The sample that takes this position in a pass through `count` of them. Every input shuffles by it.
Index shuffled(Index position, Index count, std::uint64_t seed, Index pass);

/// Which of its stored samples an input layer shows, and when.
struct SampleStream {
  SampleSchedule schedule;
  Index stored = 0;
  Index first = 0;                         ///< the schedule's samples are those from here on
  std::optional<std::uint64_t> shuffle{};  ///< the seed

  /// How often the input has started again before this step.
  Index pass(Index step) const { return step / schedule.hold / schedule.rounds(); }
  /// The stored sample that a live batch element shows. Users' seeded results rest on it, so it must not change.
  Index sample(Index step, Index element) const;
  bool operator==(const SampleStream&) const = default;
};

/// The batch elements and the cells that a rank shows.
struct SamplePart {
  Range elements;
  Shard tile;  ///< of one sample

  /// Those of the elements that hold a sample at this step.
  Range live(const SampleSchedule& schedule, Index step) const {
    return {elements.begin, std::min(elements.end, schedule.live_batch(step))};
  }
  bool is_whole() const { return tile.box.extent == tile.whole; }
  /// Returns the end of what it wrote.
  template <class Value>
  Value* crop(const Value* sample, Value* out) const {
    if (is_whole()) return std::copy_n(sample, tile.box.count(), out);
    for_each_stretch(tile.box, Box::all_of(tile.whole),
                     [&](Index first, Index length) { out = std::copy_n(sample + first, length, out); });
    return out;
  }
};

/// A frame of a batch that is wanted, and the step from which it is shown.
template <class Word>
struct DueFrame {
  Index step;
  Word* out;
};

/// Writes what the live batch elements of its part show. It gets a chunk's frames at once, in order, so that it can
/// share them among threads. After an InputError it can be asked again for fewer.
template <class Word>
using FrameReader = std::function<void(std::span<const DueFrame<Word>>)>;
using SampleReader = FrameReader<float>;

/// For a source of spikes, as bits. Each element's tile is in NHWC order, from the lowest bit of a word up, and takes
/// `spike_words` words, whose spare bits are 0.
using SpikeReader = FrameReader<std::uint32_t>;
inline Index spike_words(Index neurons) { return ceil_div(neurons, 32); }

/// Numbered names whose order by bytes is not that of their numbers, as with 10.png and 2.png.
struct AmbiguousOrder {
  std::string example;            ///< for a message
  std::vector<Index> by_numbers;  ///< the positions by bytes, in the other order
};

/// The classes that an input's own files give.
struct Labels {
  std::vector<Index> of_sample;                     ///< for each stored one
  std::vector<std::string> names;                   ///< by label; empty where classes have only numbers
  std::optional<AmbiguousOrder> ambiguous_order{};  ///< of those names
};

/// The samples that an input layer shows. They arrive in the one channel of its update.
struct Source {
  SampleStream stream;
  Index epochs = 1;
  Index frame_steps = 1;  ///< for which its activity stays the same; a sequence has several frames in a sample
  std::function<SampleReader(const SamplePart&)> open{};
  float fed_scale = 1;
  /// Set where each value that a run shows is 0 or this one. It is the same on every rank.
  std::optional<float> spike_height{};
  /// If it is set with that, the engine reads through it, unless the run has an initial step.
  std::function<SpikeReader(const SamplePart&, float height)> open_spikes{};
  /// Where only the data can tell the height: looks at what so many steps show. Building the model calls it.
  std::function<std::optional<float>(Index steps)> find_spike_height{};
  bool endless = false;  ///< whether it starts again by itself, and so does not decide the length of a run
  /// The cells around the layer that its connections see in place of a border, and the reader that includes them.
  Halo margin{};
  std::function<SampleReader(const SamplePart&)> open_with_margin{};
  /// Where the stream does not say: the place in its order that each batch element takes next, after so many steps.
  std::function<std::vector<Index>(Index steps)> next_places{};
  std::shared_ptr<const Labels> labels{};
  std::shared_ptr<const AmbiguousOrder> ambiguous_order{};  ///< of its files, unless a key has settled it
  bool shuffles = false;
  bool states_shuffle = false;  ///< whether the user wrote that key, either way

  /// Whether the program that embeds the model supplies them, a batch at a time.
  bool is_fed() const { return !open; }
};

}  // namespace gsyn
