#include "files/events/binning.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"

namespace gsyn {
namespace {

// Two times may be up to 2^64 apart.
std::uint64_t time_between(Index earlier, Index later) {
  return static_cast<std::uint64_t>(later) - static_cast<std::uint64_t>(earlier);
}

// One pass over a recording. Without an origin, it takes the first event's time.
class Binner {
 public:
  Binner(const Binning& binning, const std::string& name) : binning_(binning), name_(&name), origin_(binning.origin) {}

  void add(std::span<const CameraEvent> events) {
    const Index width = binning_.width;
    const Index height = binning_.height;
    const Index polarities = binning_.polarities;
    for (Index i = 0; i < std::ssize(events); ++i) {
      const CameraEvent& event = events[i];
      if (event.x < 0 || event.x >= width || event.y < 0 || event.y >= height || event.p < -1 || event.p > 1)
        refuse_values(event, seen_ + i);
      if (!bin_.holds(event.t) && !move_to_bin_of(event, seen_ + i)) continue;
      const Index feature = static_cast<Index>(event.p > 0) * (polarities - 1);
      bin_.cells->push_back(static_cast<std::uint32_t>((event.y * width + event.x) * polarities + feature));
    }
    seen_ += std::ssize(events);
  }

  /// Set if the first event has turned out not to be the earliest. The lists are then of no use.
  std::optional<Index> earlier_origin() const { return earlier_origin_; }

  BinnedEvents::Lists lists() && { return std::move(lists_); }

 private:
  // Most events lie in the bin of the one before, and so need no division and no search.
  struct Bin {
    Index start = 0;
    std::uint64_t length = 0;
    std::vector<std::uint32_t>* cells = nullptr;

    bool holds(Index time) const { return time >= start && time_between(start, time) < length; }
  };

  // Returns false for an event that is left out.
  bool move_to_bin_of(const CameraEvent& event, Index number) {
    if (!origin_) origin_ = event.t;
    if (event.t < *origin_) return leave_out_early(event, number);
    const auto length = static_cast<std::uint64_t>(binning_.bin_width);
    const std::uint64_t elapsed = time_between(*origin_, event.t);
    const std::uint64_t frame = elapsed / length;
    if (frame >= static_cast<std::uint64_t>(binning_.frames.value_or(Binning::most_frames)))
      return leave_out_late(event, number, frame);
    bin_ = {event.t - static_cast<Index>(elapsed % length), length, &lists_[static_cast<std::uint32_t>(frame)]};
    return true;
  }

  bool leave_out_early(const CameraEvent& event, Index number) {
    if (!binning_.origin) {
      earlier_origin_ = std::min(event.t, earlier_origin_.value_or(event.t));
    } else if (!binning_.trims) {
      refuse(event, number, fmt::format("comes before the origin, {}; lower origin, or set trim: true", *origin_));
    }
    return false;
  }

  bool leave_out_late(const CameraEvent& event, Index number, std::uint64_t frame) const {
    if (binning_.frames && binning_.trims) return false;
    const std::string where = fmt::format("lies {} bins after the origin, {}", frame, *origin_);
    if (!binning_.frames) {
      refuse(event, number,
             fmt::format("{}, and the limit is {} frames; check origin and bin_width", where, Binning::most_frames));
    }
    refuse(event, number,
           fmt::format("{}, and frames is {}; raise it, leave it out, or set trim: true", where, *binning_.frames));
  }

  [[noreturn]] void refuse_values(const CameraEvent& event, Index number) const {
    if (event.p < -1 || event.p > 1) refuse(event, number, "has no polarity; expected 1 for on, and 0 or -1 for off");
    refuse(event, number,
           fmt::format("is outside the sensor; expected x from 0 to {} and y from 0 to {}", binning_.width - 1,
                       binning_.height - 1));
  }

  [[noreturn]] void refuse(const CameraEvent& event, Index number, const std::string& fault) const {
    throw InputError(fmt::format("{}: event {} (x = {}, y = {}, t = {}, p = {}) {}", *name_, number, event.x, event.y,
                                 event.t, event.p, fault));
  }

  Binning binning_;
  const std::string* name_;
  std::optional<Index> origin_;
  std::optional<Index> earlier_origin_;
  Index seen_ = 0;
  Bin bin_;
  BinnedEvents::Lists lists_;
};

}  // namespace

BinnedEvents::BinnedEvents(const std::function<void(const EventVisitor&)>& read, const Binning& binning,
                           const std::string& name)
    : binary_(binning.binary) {
  Binner binner(binning, name);
  const EventVisitor add = [&binner](std::span<const CameraEvent> events) { binner.add(events); };
  read(add);
  if (binner.earlier_origin()) {
    Binning from_earliest = binning;
    from_earliest.origin = binner.earlier_origin();
    binner = Binner(from_earliest, name);
    read(add);
  }
  lists_ = std::move(binner).lists();
}

Index BinnedEvents::frames() const {
  Index count = 0;
  for (const auto& [frame, cells] : lists_) count = std::max(count, Index{frame} + 1);
  return count;
}

std::span<const std::uint32_t> BinnedEvents::cells_of(Index frame) const {
  const auto list = lists_.find(static_cast<std::uint32_t>(frame));
  return list == lists_.end() ? std::span<const std::uint32_t>() : list->second;
}

void BinnedEvents::draw(Index frame, std::span<float> cells) const {
  std::ranges::fill(cells, 0.0F);
  for (const std::uint32_t cell : cells_of(frame)) cells[cell] = binary_ ? 1 : cells[cell] + 1;
}

}  // namespace gsyn
