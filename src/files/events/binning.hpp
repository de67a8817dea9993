#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "files/events/event.hpp"

namespace gsyn {

/// How events become frames of [height, width, polarities]. Frame k has the times from origin + k · bin_width on.
struct Binning {
  static constexpr Index most_frames = std::numeric_limits<std::int32_t>::max();
  static constexpr Index most_cells = std::numeric_limits<std::uint32_t>::max();

  /// What sets the bins: `bin_width`, or equal shares of each recording's time or of its number of events.
  enum class Split { by_width, by_time, by_number };

  Index height = 1;
  Index width = 1;
  Index polarities = 2;  ///< 1 merges them
  Index bin_width = 1;
  std::optional<Index> origin{};  ///< or else the earliest event
  std::optional<Index> frames{};  ///< or else as many as it takes
  bool trims = false;             ///< whether events outside the frames are left out, or refused
  bool binary = false;            ///< whether a cell shows 1 for any number of events
  Split split = Split::by_width;  ///< the others need `frames`
  /// Its height and width, where the frames are smaller.
  std::optional<std::array<Index, 2>> sensor{};

  Index cells() const { return height * width * polarities; }
  std::array<Index, 2> sensor_extents() const { return sensor.value_or(std::array{height, width}); }

  /// For a place on the sensor.
  std::uint32_t cell_of(Index x, Index y, bool is_on) const {
    if (sensor) {
      y = y * height / (*sensor)[0];
      x = x * width / (*sensor)[1];
    }
    return static_cast<std::uint32_t>((y * width + x) * polarities + static_cast<Index>(is_on) * (polarities - 1));
  }
};

/// A recording, sorted into its frames. It takes 4 to 8 bytes for each event, and none for an empty frame.
class BinnedEvents {
 public:
  /// The cell of each event, by frame.
  using Lists = std::unordered_map<std::uint32_t, std::vector<std::uint32_t>>;

  /// `read` hands over all the events. It is called again if the bins depend on the whole recording, or if the origin
  /// is the earliest event and that is not the first. The InputError for an event that has no place starts with `name`.
  BinnedEvents(const std::function<void(const EventVisitor&)>& read, const Binning& binning, const std::string& name);
  /// For a file that has the counts of so many frames, which `add_count` then takes.
  BinnedEvents(Index frames, const Binning& binning) : least_frames_(frames), binary_(binning.binary) {}

  void add_count(Index frame, std::uint32_t cell, float count);

  /// Up to the last that has an event, or that its file has.
  Index frames() const;
  /// The cell of each of a frame's events.
  std::span<const std::uint32_t> cells_of(Index frame) const;
  /// Overwrites all of the binning's cells.
  void draw(Index frame, std::span<float> cells) const;

 private:
  Lists lists_;
  std::unordered_map<std::uint32_t, std::vector<float>> counts_;  // beside the cells, where those are not single events
  Index least_frames_ = 0;
  bool binary_;
};

}  // namespace gsyn
