#pragma once

// Where windows lie on a tensor, in 32-bit arithmetic, for products that gather their factors.

#include "compute/ops/window.hpp"
#include "core/layout.hpp"
#include "cudakernels/positions.cuh"

namespace gsyn::cuda {

/// A window's corner or a tap. One of each adds up to a cell of the activity.
struct Site {
  int offset;
  int z;
  int y;
  int x;
};

/// The activity, and how windows lie on it. All offsets fit an int.
struct Windows {
  Site cells;  // `offset` is the step between samples
  Site step;
  Site stride;
  Site dilation;
  Site padding;

  Windows(const Window& window, const Layout& wide)
      : cells(site(wide.stride.n, wide.extent.space())),
        step(site(1, wide.stride.space())),
        stride(site(window, &WindowAxis::stride)),
        dilation(site(window, &WindowAxis::dilation)),
        padding(site(window, &WindowAxis::padding)) {}

  __device__ Site corner(int n, int z, int y, int x) const {
    return at(n * cells.offset, z * stride.z - padding.z, y * stride.y - padding.y, x * stride.x - padding.x);
  }
  __device__ Site tap(int z, int y, int x, int feature) const {
    return at(feature, z * dilation.z, y * dilation.y, x * dilation.x);
  }
  __device__ bool holds(const Site& a, const Site& b) const {
    const auto below = [](int cell, int end) { return static_cast<unsigned>(cell) < static_cast<unsigned>(end); };
    return below(a.z + b.z, cells.z) & below(a.y + b.y, cells.y) & below(a.x + b.x, cells.x);
  }

  static Site site(Index offset, const Spatial& s) {
    return {static_cast<int>(offset), static_cast<int>(s[0]), static_cast<int>(s[1]), static_cast<int>(s[2])};
  }

 private:
  static Site site(const Window& w, Index WindowAxis::*number) {
    return site(0, {w.z().*number, w.y().*number, w.x().*number});
  }
  __device__ Site at(int offset, int z, int y, int x) const {
    return {offset + z * step.z + y * step.y + x * step.x, z, y, x};
  }
};

/// From a number in row order to a place, whose `offset` is what is left above the three axes.
class Unraveller {
 public:
  explicit Unraveller(const Spatial& extent) : z_(extent[0]), y_(extent[1]), x_(extent[2]) {}

  __device__ Site operator()(unsigned number) const {
    const int x = x_.take(number);
    const int y = y_.take(number);
    const int z = z_.take(number);
    return {static_cast<int>(number), z, y, x};
  }

 private:
  Divisor z_;
  Divisor y_;
  Divisor x_;
};

__device__ inline int offset_of(const Site& place, const Site& step) {
  return place.offset * step.offset + place.z * step.z + place.y * step.y + place.x * step.x;
}

inline Site steps_of(const Layout& layout) { return Windows::site(layout.stride.n, layout.stride.space()); }

/// Whether all offsets fit an int, those into the padding too.
inline bool offsets_fit(const Window& window, const Layout& wide, const Layout& narrow, const Layout& weights) {
  constexpr Index largest = Index{1} << 30;
  Index reach = wide.span();
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const WindowAxis& along = window.axes[axis];
    const Index cells = std::max(std::abs(along.padding), along.span(narrow.extent.space()[axis]));
    if (std::max({cells, along.stride, along.dilation}) >= largest || reach >= largest) return false;
    reach = std::max(reach, std::min(wide.stride.space()[axis], largest) * cells);
  }
  return std::max({reach, narrow.span(), weights.span()}) < largest / 2;
}

inline int whole(Index number) { return static_cast<int>(number); }

}  // namespace gsyn::cuda
