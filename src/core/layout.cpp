#include "core/layout.hpp"

#include <algorithm>
#include <utility>

namespace gsyn {
namespace {

std::array<Index, 5> as_array(const Dims& d) { return {d.n, d.z, d.y, d.x, d.f}; }

// The stride of an axis with one element says nothing about the layout.
bool same_strides(const Dims& extent, const Dims& a, const Dims& b) {
  const auto lengths = as_array(extent);
  for (std::size_t axis = 0; axis < lengths.size(); ++axis) {
    if (lengths[axis] > 1 && as_array(a)[axis] != as_array(b)[axis]) return false;
  }
  return true;
}

}  // namespace

Layout Layout::nhwc(const Dims& e, ElementType type) {
  checked_count(as_array(e));
  return {e, {e.per_sample(), e.y * e.x * e.f, e.x * e.f, e.f, 1}, 0, 0, type};
}

Layout Layout::nchw(const Dims& e, ElementType type) {
  checked_count(as_array(e));
  return {e, {e.per_sample(), e.y * e.x, e.x, 1, e.cells()}, 0, 0, type};
}

Layout Layout::crop_space(const Spatial& origin, const Spatial& space) const {
  return crop(Dims::of(0, origin, 0), Dims::of(extent.n, space, extent.f));
}

Layout Layout::crop_batch(Index first, Index count) const {
  return crop({first, 0, 0, 0, 0}, Dims::of(count, extent.space(), extent.f));
}

Layout Layout::broadcast(const Dims& new_extent) const {
  const auto kept = [](Index length, Index step) { return length == 1 ? 0 : step; };
  return {new_extent,
          {kept(extent.n, stride.n), kept(extent.z, stride.z), kept(extent.y, stride.y), kept(extent.x, stride.x),
           kept(extent.f, stride.f)},
          offset,
          frame,
          type};
}

Index Layout::span() const {
  return at({extent.n - 1, extent.z - 1, extent.y - 1, extent.x - 1, extent.f - 1}) - offset + 1;
}

bool Layout::has_packed_samples() const { return crop_batch(0, 1).is_nhwc(); }

bool Layout::is_nhwc() const { return same_strides(extent, stride, nhwc(extent).stride); }

bool Layout::is_nchw() const { return same_strides(extent, stride, nchw(extent).stride); }

bool Layout::is_planar() const {
  for (const auto axis : {&Dims::x, &Dims::y, &Dims::z}) {
    if (extent.*axis > 1) return extent.f > 1 && stride.*axis < stride.f;
  }
  return false;
}

bool Layout::has_packed_rows() const { return crop({}, {1, 1, 1, extent.x, extent.f}).is_nhwc(); }

bool Layout::has_feature_vectors(Index width) const {
  const std::array steps{offset, frame, extent.f, stride.n, stride.z, stride.y, stride.x};
  return stride.f == 1 && std::all_of(steps.begin(), steps.end(), [width](Index step) { return step % width == 0; });
}

void merge_cells(std::initializer_list<Layout*> layouts) {
  for (const auto axis : {&Dims::y, &Dims::z, &Dims::n}) {
    const auto follows_x = [axis](const Layout* layout) {
      const Dims& extent = layout->extent;
      return extent.*axis <= 1 || extent.x == 1 || layout->stride.*axis == extent.x * layout->stride.x;
    };
    if (!std::ranges::all_of(layouts, follows_x)) return;
    for (Layout* layout : layouts) {
      if (layout->extent.x == 1) layout->stride.x = layout->stride.*axis;
      layout->extent.x *= std::exchange(layout->extent.*axis, 1);
    }
  }
}

}  // namespace gsyn
