#pragma once

// What the kernels for windows of up to three cells share. A thread marches along the outermost axis and keeps what
// it knows of the last three planes in registers, so that overlapping windows read each plane once.

#include <optional>

#include "compute/ops/window.hpp"
#include "cudakernels/launch.cuh"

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
  __device__ bool has(int window, int tap) const { return tap < kernel && is_inside(start(window) + tap); }
  /// The cell under a tap or, where there is none, the nearest one of that window.
  __device__ int nearest(int window, int tap) const {
    return max(min(start(window) + min(tap, kernel - 1), cells - 1), 0);
  }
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

  /// Gives nothing where a window is larger or dilated, or a sample too large for 32-bit offsets.
  static std::optional<March> of(const Window& window, const Layout& wide, const Layout& narrow) {
    const auto is_small = [](const WindowAxis& axis) {
      return axis.kernel <= small_window && axis.stride <= small_window && axis.dilation == 1 && axis.padding >= 0 &&
             axis.padding < small_window;
    };
    if (!std::ranges::all_of(window.axes, is_small) || !fits(wide) || !fits(narrow)) return std::nullopt;
    const Dims& w = wide.extent;
    const Dims& n = narrow.extent;
    const SmallAxis z(window.z(), w.z, n.z);
    const SmallAxis y(window.y(), w.y, n.y);
    const bool deep = w.z > 1 || n.z > 1 || window.z().kernel > 1 || window.z().padding > 0;
    return March{deep, deep ? z : y, deep ? y : z, {window.x(), w.x, n.x}};
  }

  static bool fits(const Layout& layout) {
    constexpr Index largest = Index{1} << 28;
    const Dims& e = layout.extent;
    const Dims& stride = layout.stride;
    return std::max({e.z * stride.z, e.y * stride.y, e.x * stride.x, e.f, e.n * e.cells() / 8}) < largest;
  }

  /// Extents or strides in that order, as z, y and x.
  Dims turned(Dims dims) const {
    if (!deep) std::swap(dims.z, dims.y);
    return dims;
  }
};

/// One thread's place: some features of one cell in the planes from `first` up to `end`.
struct Marcher {
  unsigned slice;  ///< its thread block's number among those with the same features
  unsigned n;
  int first;
  int end;
  int y;
  int x;
  int f;
  bool exists;
};

/// A view with turned axes and contiguous features.
template <class T>
struct Planes {
  T* data;
  Index frame;
  Index sample;
  int z;
  int y;
  int x;

  Planes(const View<T>& view, const March& march)
      : data(view.buffer != nullptr ? view.data() : nullptr),
        frame(view.layout.frame),
        sample(view.stride().n),
        z(static_cast<int>(march.turned(view.stride()).z)),
        y(static_cast<int>(march.turned(view.stride()).y)),
        x(static_cast<int>(view.stride().x)) {}

  /// The marcher's features in the first cell of its sample.
  __device__ T* origin(const Marcher& own) const { return kept(data + (own_step() * frame + own.n * sample + own.f)); }
  __device__ T* start(const Marcher& own) const { return kept(origin(own) + (own.first * z + own.y * y + own.x * x)); }
};

/// Shares out one side of a March. A thread block is a patch of a plane, so that its windows overlap in the L1 cache.
class Marchers {
 public:
  /// Long runs read less twice, but the card idles while the last of them end. So they are long only where that
  /// lets all thread blocks run at once.
  struct Wish {
    Index resident_blocks;
    Index usual_run;
    Index longest_run;
  };

  Marchers(const March& march, const Dims& extent, int width, Index steps, int multiprocessors, Wish wish)
      : width_(width), steps_(static_cast<unsigned>(steps)) {
    const Dims all = march.turned(extent);
    const auto even_part = [](Index length, Index most) { return ceil_div(length, ceil_div(length, most)); };
    const Index vectors = all.f / width;
    constexpr Index line = warp_size / 2;
    const Index lanes = even_part(vectors, vectors % line == 0 ? line : warp_size);
    const Index rows = even_part(all.y, 4);
    const Index columns = even_part(all.x, block_threads / lanes / rows);
    const Index run_blocks =
        all.n * ceil_div(all.y, rows) * ceil_div(all.x, columns) * ceil_div(vectors, lanes) * steps;
    const Index runs_at_once = wish.resident_blocks * multiprocessors / run_blocks;
    const bool at_once = runs_at_once * wish.longest_run >= all.z;
    const Index run = at_once ? ceil_div(all.z, runs_at_once) : even_part(all.z, wish.usual_run);
    const Dims blocks{all.n, ceil_div(all.z, run), ceil_div(all.y, rows), ceil_div(all.x, columns),
                      ceil_div(vectors, lanes)};
    threads_ = {static_cast<unsigned>(lanes), static_cast<unsigned>(columns), static_cast<unsigned>(rows)};
    run_ = static_cast<int>(run);
    limits_ =
        make_int4(static_cast<int>(all.x), static_cast<int>(all.y), static_cast<int>(all.z), static_cast<int>(all.f));
    bands_ = blocks.f;
    blocks_ = blocks.count();
    divisors_ = {Divisor(blocks.f), Divisor(blocks.x), Divisor(blocks.y), Divisor(blocks.z)};
  }

  Grid grid() const { return {{grid_blocks(blocks_), steps_}, threads_}; }
  /// The thread blocks that have the same features.
  Index slices() const { return blocks_ / bands_; }

  __device__ Marcher own() const {
    Marcher m;
    m.n = blockIdx.x;
    m.f = static_cast<int>(divisors_[0].take(m.n) * blockDim.x + threadIdx.x) * width_;
    m.slice = m.n;
    m.x = static_cast<int>(divisors_[1].take(m.n) * blockDim.y + threadIdx.y);
    m.y = static_cast<int>(divisors_[2].take(m.n) * blockDim.z + threadIdx.z);
    m.first = divisors_[3].take(m.n) * run_;
    m.end = min(m.first + run_, limits_.z);
    m.exists = m.f < limits_.w && m.x < limits_.x && m.y < limits_.y;
    return m;
  }

 private:
  int width_;
  unsigned steps_;
  dim3 threads_;
  int run_;
  int4 limits_;
  Index bands_;
  Index blocks_;
  std::array<Divisor, 4> divisors_{Divisor(1), Divisor(1), Divisor(1), Divisor(1)};
};

/// How many planes ahead a thread asks the L2 cache for.
inline constexpr int lead = 2;

__device__ inline void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" : : "l"(address)); }

template <class Body>
__global__ void __launch_bounds__(block_threads, Body::resident_blocks)
    march_kernel(const __grid_constant__ Marchers marchers, const __grid_constant__ Body body) {
  const Marcher own = marchers.own();
  await_earlier_kernels();
  body(own);
}

template <class Body>
void march_with(cudaStream_t stream, const Marchers& marchers, const Body& body) {
  launch(stream, marchers.grid(), march_kernel<Body>, marchers, body);
}

}  // namespace gsyn::cuda
