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
    // The stores into the lists cannot change a copy.
    const Binning binning = binning_;
    const auto [height, width] = binning.sensor_extents();
    for (Index i = 0; i < std::ssize(events); ++i) {
      const CameraEvent& event = events[i];
      if (event.x < 0 || event.x >= width || event.y < 0 || event.y >= height || event.p < -1 || event.p > 1)
        refuse_values(event, seen_ + i);
      const Index time = binning.split == Binning::Split::by_number ? seen_ + i : event.t;
      if (!bin_.holds(time) && !move_to_bin_of(time, event, seen_ + i)) continue;
      bin_.cells->push_back(binning.cell_of(event.x, event.y, event.p > 0));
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
  bool move_to_bin_of(Index time, const CameraEvent& event, Index number) {
    if (!origin_) origin_ = time;
    if (time < *origin_) return leave_out_early(event, number);
    const auto length = static_cast<std::uint64_t>(binning_.bin_width);
    const std::uint64_t elapsed = time_between(*origin_, time);
    const auto frames = static_cast<std::uint64_t>(binning_.frames.value_or(Binning::most_frames));
    std::uint64_t frame = elapsed / length;
    // The last of equal shares takes the remainder.
    if (binning_.split != Binning::Split::by_width && !binning_.trims) frame = std::min(frame, frames - 1);
    if (frame >= frames) return leave_out_late(event, number, frame);
    bin_ = {time - static_cast<Index>(elapsed % length), length, &lists_[static_cast<std::uint32_t>(frame)]};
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
    const auto [height, width] = binning_.sensor_extents();
    refuse(event, number,
           fmt::format("is outside the sensor; expected x from 0 to {} and y from 0 to {}{}", width - 1, height - 1,
                       binning_.sensor ? "" : ", or the size of a larger sensor in the key sensor"));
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

// Sets the origin and the width that share one recording out among the frames.
Binning fitted_to(const std::function<void(const EventVisitor&)>& read, Binning binning) {
  using Limits = std::numeric_limits<Index>;
  Index count = 0;
  Index earliest = Limits::max();
  Index latest = Limits::min();
  read([&](std::span<const CameraEvent> events) {
    count += std::ssize(events);
    for (const CameraEvent& event : events) {
      earliest = std::min(earliest, event.t);
      latest = std::max(latest, event.t);
    }
  });
  const bool by_number = binning.split == Binning::Split::by_number;
  const Index origin = by_number ? 0 : binning.origin.value_or(earliest);
  const std::uint64_t whole = by_number ? count : time_between(origin, std::max(origin, latest));
  binning.origin = origin;
  binning.bin_width = static_cast<Index>(std::clamp<std::uint64_t>(whole / binning.frames.value(), 1, Limits::max()));
  return binning;
}

}  // namespace

BinnedEvents::BinnedEvents(const std::function<void(const EventVisitor&)>& read, const Binning& binning,
                           const std::string& name)
    : binary_(binning.binary) {
  Binner binner(binning.split == Binning::Split::by_width ? binning : fitted_to(read, binning), name);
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

void BinnedEvents::add_count(Index frame, std::uint32_t cell, float count) {
  lists_[static_cast<std::uint32_t>(frame)].push_back(cell);
  if (!binary_) counts_[static_cast<std::uint32_t>(frame)].push_back(count);
}

Index BinnedEvents::frames() const {
  Index count = least_frames_;
  for (const auto& [frame, cells] : lists_) count = std::max(count, Index{frame} + 1);
  return count;
}

std::span<const std::uint32_t> BinnedEvents::cells_of(Index frame) const {
  const auto list = lists_.find(static_cast<std::uint32_t>(frame));
  return list == lists_.end() ? std::span<const std::uint32_t>() : list->second;
}

void BinnedEvents::draw(Index frame, std::span<float> cells) const {
  std::ranges::fill(cells, 0.0F);
  const std::span<const std::uint32_t> list = cells_of(frame);
  if (const auto counts = counts_.find(static_cast<std::uint32_t>(frame)); counts != counts_.end()) {
    for (std::size_t i = 0; i < list.size(); ++i) cells[list[i]] += counts->second[i];
    return;
  }
  for (const std::uint32_t cell : list) cells[cell] = binary_ ? 1 : cells[cell] + 1;
}

}  // namespace gsyn
