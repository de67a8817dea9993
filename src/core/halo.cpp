#include "core/halo.hpp"

#include <algorithm>

namespace gsyn {

Halo Halo::merged(const Halo& other) const {
  Halo both;
  for (int axis = 0; axis < spatial_axes; ++axis) {
    both.before[axis] = std::max(before[axis], other.before[axis]);
    both.after[axis] = std::max(after[axis], other.after[axis]);
  }
  return both;
}

Dims Halo::around(const Dims& interior) const {
  Spatial space = interior.space();
  for (int axis = 0; axis < spatial_axes; ++axis) space[axis] += before[axis] + after[axis];
  return Dims::of(interior.n, space, interior.f);
}

Layout Halo::add_to(const Layout& interior) const {
  return interior.crop_space({-before[0], -before[1], -before[2]}, around(interior.extent).space());
}

Layout Halo::strip_from(const Layout& whole) const {
  Spatial space = whole.extent.space();
  for (int axis = 0; axis < spatial_axes; ++axis) space[axis] -= before[axis] + after[axis];
  return whole.crop_space(before, space);
}

}  // namespace gsyn
