#pragma once

// What the kernels for windows of up to three cells share. A thread marches along the outermost axis and keeps what
// it knows of the last three planes in registers, so that overlapping windows read each plane once.

#include <optional>

#include "cudakernels/launch.cuh"
#include "ops/window.hpp"

namespace gsyn::cuda {

inline constexpr int small_window = 3;

/// One axis of a window, between `cells` of the wide side and `windows` of the narrow one.
struct SmallAxis {
  int kernel;
  int stride;
  int padding;
  int cells;
  int windows;
  Divisor by_stride;

  SmallAxis(const WindowAxis& axis, Index wide, Index narrow)
      : kernel(static_cast<int>(axis.kernel)),
        stride(static_cast<int>(axis.stride)),
        padding(static_cast<int>(axis.padding)),
        cells(static_cast<int>(wide)),
        windows(static_cast<int>(narrow)),
        by_stride(axis.stride) {}

  __device__ int start(int window) const { return window * stride - padding; }
  __device__ bool is_inside(int cell) const { return static_cast<unsigned>(cell) < static_cast<unsigned>(cells); }
  /// The cells of a window that lie below `end`, from `begin` on.
  __device__ int overlap(int window, int begin, int end) const {
    return min(start(window) + kernel, end) - max(start(window), begin);
  }

  /// The last window that starts at or before a cell, and that cell's tap in it. Earlier windows have it `stride`
  /// taps further on. The window may lie past the last.
  struct Latest {
    int window;
    int tap;
  };
  __device__ Latest latest(int cell) const {
    auto window = static_cast<unsigned>(cell + padding);
    const int tap = by_stride.take(window);
    return {static_cast<int>(window), tap};
  }
  /// Whether the window that is `back` before the latest exists and covers the cell.
  __device__ bool covers(const Latest& latest, int back) const {
    return latest.tap + back * stride < kernel &&
           static_cast<unsigned>(latest.window - back) < static_cast<unsigned>(windows);
  }
};

/// A window with its axes as the kernels take them: the one to march along, then the rows and the columns of a plane.
/// Flat layers march along y, and their planes have one row.
struct March {
  bool deep;
  SmallAxis along;
  SmallAxis rows;
  SmallAxis columns;
  int run = 1;  ///< the planes that one thread writes

  /// Gives nothing where a window is larger or dilated, or a sample too large for 32-bit offsets.
  static std::optional<March> of(const Window& window, const Layout& wide, const Layout& narrow) {
    const auto is_small = [](const WindowAxis& axis) {
      return axis.kernel <= small_window && axis.stride <= small_window && axis.dilation == 1 &&
             axis.padding < small_window;
    };
    if (!std::ranges::all_of(window.axes, is_small) || !fits(wide) || !fits(narrow)) return std::nullopt;
    const Dims& w = wide.extent;
    const Dims& n = narrow.extent;
    const SmallAxis z(window.z(), w.z, n.z);
    const SmallAxis y(window.y(), w.y, n.y);
    const bool deep = w.z > 1 || n.z > 1 || window.z().kernel > 1;
    return March{deep, deep ? z : y, deep ? y : z, {window.x(), w.x, n.x}};
  }

  static bool fits(const Layout& layout) {
    constexpr Index largest = Index{1} << 29;
    const Dims& stride = layout.stride;
    return std::max({layout.extent.z * stride.z, layout.extent.y * stride.y, layout.extent.x * stride.x}) < largest;
  }

  /// A view's axes in that order, as its z, y and x.
  template <class T>
  View<T> turned(View<T> view) const {
    if (deep) return view;
    std::swap(view.layout.extent.z, view.layout.extent.y);
    std::swap(view.layout.stride.z, view.layout.stride.y);
    return view;
  }

  /// Chooses the run for a turned output, and returns the extent of the threads. Long runs read less twice, and
  /// short ones fill the card.
  Dims share_out(Dims written, int width, Index steps, int multiprocessors) {
    constexpr Index wanted_threads = 3072;  // for each multiprocessor
    constexpr Index longest_run = 8;
    const Index vectors = written.count() / width * steps;
    const Index runs =
        ceil_div(written.z, std::clamp<Index>(vectors / (wanted_threads * multiprocessors), 1, longest_run));
    run = static_cast<int>(ceil_div(written.z, runs));
    written.z = ceil_div(written.z, run);
    return written;
  }
};

/// Returns action(T{}) for the types that these kernels are built for, and false for the others.
template <class Action>
bool with_small_window_type(ElementType type, const Action& action) {
  if (type == ElementType::float32) return action(float{});
  if (type == ElementType::float16) return action(Float16{});
  return type == ElementType::bfloat16 && action(BFloat16{});
}

}  // namespace gsyn::cuda
