#include "model/split.hpp"

namespace gsyn {

SplitAxes Split::divided() const {
  SplitAxes axes;
  for (int axis = 0; axis < split_axes; ++axis) axes[axis] = parts[axis] > 1;
  return axes;
}

std::string Split::text() const {
  std::string text = "batch=" + std::to_string(parts[0]);
  for (int axis = 1; axis < split_axes; ++axis) {
    if (parts[axis] > 1) text += std::string(",") + split_axis_names[axis] + "=" + std::to_string(parts[axis]);
  }
  return text;
}

Cover Cover::same(const Split& split, const Spatial& space, const Halo& halo) {
  Cover cover;
  for (int axis = 0; axis < spatial_axes; ++axis)
    cover.ranges[axis].assign(split.parts[1 + axis], {-halo.before[axis], space[axis] + halo.after[axis]});
  return cover;
}

Cover Cover::merged(const Cover& other) const {
  Cover both = *this;
  for (int axis = 0; axis < spatial_axes; ++axis) {
    for (std::size_t i = 0; i < ranges[axis].size(); ++i) {
      Range& range = both.ranges[axis][i];
      range = {std::min(range.begin, other.ranges[axis][i].begin), std::max(range.end, other.ranges[axis][i].end)};
    }
  }
  return both;
}

SplitAxes Cover::cut() const {
  SplitAxes axes;
  for (int axis = 0; axis < spatial_axes; ++axis)
    axes[1 + axis] = std::ranges::count(ranges[axis], ranges[axis].front()) < std::ssize(ranges[axis]);
  return axes;
}

Seat Seat::of(const Split& split, Index rank) {
  Seat seat{split};
  for (int axis = split_axes - 1; axis >= 0; rank /= split.parts[axis--]) seat.at[axis] = rank % split.parts[axis];
  return seat;
}

Index Seat::count(SplitAxes axes) const {
  Index count = 1;
  for (int axis = 0; axis < split_axes; ++axis) count *= axes[axis] ? split.parts[axis] : 1;
  return count;
}

Index Seat::index(SplitAxes axes) const {
  Index index = 0;
  for (int axis = 0; axis < split_axes; ++axis) {
    if (axes[axis]) index = index * split.parts[axis] + at[axis];
  }
  return index;
}

Cells Seat::cells(const Cover& cover) const {
  return {cover.ranges[0][at[1]], cover.ranges[1][at[2]], cover.ranges[2][at[3]]};
}

Halo halo_between(const Cells& tile, const Cells& box) {
  Halo halo;
  for (int axis = 0; axis < spatial_axes; ++axis) {
    halo.before[axis] = tile[axis].begin - box[axis].begin;
    halo.after[axis] = box[axis].end - tile[axis].end;
  }
  return halo;
}

}  // namespace gsyn
