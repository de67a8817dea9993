#pragma once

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

  Index height = 1;
  Index width = 1;
  Index polarities = 2;  ///< 1 merges them
  Index bin_width = 1;
  std::optional<Index> origin{};  ///< or else the earliest event
  std::optional<Index> frames{};  ///< or else as many as it takes
  bool trims = false;             ///< whether events outside the frames are left out, or refused
  bool binary = false;            ///< whether a cell shows 1 for any number of events

  Index cells() const { return height * width * polarities; }
};

/// A recording, sorted into its frames. It takes 4 to 8 bytes for each event, and none for an empty frame.
class BinnedEvents {
 public:
  /// The cell of each event, by frame.
  using Lists = std::unordered_map<std::uint32_t, std::vector<std::uint32_t>>;

  /// `read` hands over all the events. It is called again only if the origin is the earliest event, and that is not
  /// the first. The InputError for an event that has no place starts with `name`.
  BinnedEvents(const std::function<void(const EventVisitor&)>& read, const Binning& binning, const std::string& name);

  /// Up to the last that has an event.
  Index frames() const;
  /// The cell of each of a frame's events.
  std::span<const std::uint32_t> cells_of(Index frame) const;
  /// Overwrites all of the binning's cells.
  void draw(Index frame, std::span<float> cells) const;

 private:
  Lists lists_;
  bool binary_;
};

}  // namespace gsyn
