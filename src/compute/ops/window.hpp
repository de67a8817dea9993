#pragma once

#include <algorithm>
#include <limits>

#include "core/halo.hpp"

namespace gsyn {

/// How a window slides along one axis. Tap k of output o lies on cell o · stride − padding + k · dilation.
struct WindowAxis {
  // These keep all window arithmetic far from overflow, and each number within cuDNN's int.
  static constexpr Index longest_axis = std::numeric_limits<int>::max();
  static constexpr Index longest_kernel = Index{1} << 20;

  Index kernel = 1;
  Index stride = 1;
  Index dilation = 1;
  Index padding = 0;  ///< before the first cell; what overhangs the last cell follows from the extents

  GSYN_HOST_DEVICE Index width() const { return (kernel - 1) * dilation + 1; }
  /// The cells from the first tap of the first output to the last tap of the last.
  GSYN_HOST_DEVICE Index span(Index outputs) const { return (outputs - 1) * stride + width(); }
  /// The outputs that fit into `cells`, padding included.
  Index outputs_within(Index cells) const { return cells < width() ? 0 : (cells - width()) / stride + 1; }
  GSYN_HOST_DEVICE Index cell(Index output, Index tap) const { return output * stride - padding + tap * dilation; }

  /// The output whose tap `tap` lies on `cell`, or -1.
  GSYN_HOST_DEVICE Index output(Index cell, Index tap, Index outputs) const {
    const Index start = cell + padding - tap * dilation;
    return start >= 0 && start % stride == 0 && start / stride < outputs ? start / stride : -1;
  }

  /// The taps of a window that lie within an axis of `length`.
  GSYN_HOST_DEVICE Range taps_inside(Index output, Index length) const {
    const auto taps_below = [this](Index distance) {
      if (distance <= 0) return Index{0};
      return distance >= width() ? kernel : (dilation == 1 ? distance : ceil_div(distance, dilation));
    };
    return {taps_below(-cell(output, 0)), taps_below(length - cell(output, 0))};
  }

  /// The first of `outputs` windows that has no tap within an axis of `length`, or -1.
  Index first_empty(Index outputs, Index length) const {
    for (Index output = 0; output < outputs; ++output) {
      if (taps_inside(output, length).size() == 0) return output;
      // Only taps further apart than the axis is long can straddle it.
      if (dilation <= length) output = std::max(output, outputs - 2);
    }
    return -1;
  }

  bool operator==(const WindowAxis&) const = default;
};

/// A sliding window. Taps that fall outside the view that an op is given take no part.
struct Window {
  std::array<WindowAxis, spatial_axes> axes;

  GSYN_HOST_DEVICE const WindowAxis& z() const { return axes[0]; }
  GSYN_HOST_DEVICE const WindowAxis& y() const { return axes[1]; }
  GSYN_HOST_DEVICE const WindowAxis& x() const { return axes[2]; }
  GSYN_HOST_DEVICE Index taps() const { return z().kernel * y().kernel * x().kernel; }
  Spatial kernel() const { return {z().kernel, y().kernel, x().kernel}; }
  Spatial padding() const { return {z().padding, y().padding, x().padding}; }

  /// The cells beyond the edges of `inputs` that the windows of `outputs` cover.
  Halo reach(const Spatial& inputs, const Spatial& outputs) const {
    Halo halo{padding(), {}};
    for (int axis = 0; axis < spatial_axes; ++axis) {
      const Index overhang = axes[axis].span(outputs[axis]) - axes[axis].padding - inputs[axis];
      halo.after[axis] = overhang > 0 ? overhang : 0;
    }
    return halo;
  }

  /// The same window, on a view that includes its reach.
  Window unpadded() const {
    Window window = *this;
    for (WindowAxis& axis : window.axes) axis.padding = 0;
    return window;
  }

  /// Calls visit(tap, input position) for each tap of the output at `out` that lies within `inputs`.
  template <class Visit>
  GSYN_HOST_DEVICE void for_each_input(const Dims& out, const Dims& inputs, const Visit& visit) const {
    for_each_tap(out, visit, [&inputs](const WindowAxis& axis, Index output, Index tap, Index Dims::*along) {
      const Index cell = axis.cell(output, tap);
      return cell < inputs.*along ? cell : -1;
    });
  }

  /// Calls visit(tap, output position) for each output within `outputs` that has a tap on the input at `in`.
  template <class Visit>
  GSYN_HOST_DEVICE void for_each_output(const Dims& in, const Dims& outputs, const Visit& visit) const {
    for_each_tap(in, visit, [&outputs](const WindowAxis& axis, Index cell, Index tap, Index Dims::*along) {
      return axis.output(cell, tap, outputs.*along);
    });
  }

  bool operator==(const Window&) const = default;

 private:
  template <class Visit, class Partner>
  GSYN_HOST_DEVICE void for_each_tap(const Dims& from, const Visit& visit, const Partner& partner) const {
    Dims to = from;
    for (Index kz = 0; kz < z().kernel; ++kz) {
      to.z = partner(z(), from.z, kz, &Dims::z);
      for (Index ky = 0; to.z >= 0 && ky < y().kernel; ++ky) {
        to.y = partner(y(), from.y, ky, &Dims::y);
        for (Index kx = 0; to.y >= 0 && kx < x().kernel; ++kx) {
          to.x = partner(x(), from.x, kx, &Dims::x);
          if (to.x >= 0) visit((kz * y().kernel + ky) * x().kernel + kx, to);
        }
      }
    }
  }
};

}  // namespace gsyn
