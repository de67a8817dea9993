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

Partition Partition::same(const Split& split, const Spatial& space, const Halo& halo) {
  Partition partition;
  for (int axis = 0; axis < spatial_axes; ++axis)
    partition.ranges[axis].assign(split.parts[1 + axis], {-halo.before[axis], space[axis] + halo.after[axis]});
  return partition;
}

Partition Partition::merged(const Partition& other) const {
  Partition both = *this;
  for (int axis = 0; axis < spatial_axes; ++axis) {
    for (std::size_t i = 0; i < ranges[axis].size(); ++i) {
      Range& range = both.ranges[axis][i];
      range = {std::min(range.begin, other.ranges[axis][i].begin), std::max(range.end, other.ranges[axis][i].end)};
    }
  }
  return both;
}

SplitAxes Partition::cut() const {
  SplitAxes axes;
  for (int axis = 0; axis < spatial_axes; ++axis)
    axes[1 + axis] = std::ranges::count(ranges[axis], ranges[axis].front()) < std::ssize(ranges[axis]);
  return axes;
}

RankCoords RankCoords::of(const Split& split, Index rank) {
  RankCoords coords{split};
  for (int axis = split_axes - 1; axis >= 0; rank /= split.parts[axis--]) coords.at[axis] = rank % split.parts[axis];
  return coords;
}

Index RankCoords::count(SplitAxes axes) const {
  Index count = 1;
  for (int axis = 0; axis < split_axes; ++axis) count *= axes[axis] ? split.parts[axis] : 1;
  return count;
}

Index RankCoords::index(SplitAxes axes) const {
  Index index = 0;
  for (int axis = 0; axis < split_axes; ++axis) {
    if (axes[axis]) index = index * split.parts[axis] + at[axis];
  }
  return index;
}

Cells RankCoords::cells(const Partition& partition) const {
  return {partition.ranges[0][at[1]], partition.ranges[1][at[2]], partition.ranges[2][at[3]]};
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
