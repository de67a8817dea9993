#pragma once

// What the parts of the coding kernels share. `Known` has the tiling as a constant, which spares most of the work on
// positions.

#include "cudakernels/coding/product.cuh"

namespace gsyn::cuda {

/// A layer's array, whose rows have no gaps.
template <class T>
struct Sheet {
  T* first = nullptr;
  Index sample_stride = 0;
  int row_stride = 0;

  static Sheet of(const View<T>& view) {
    return {view.buffer == nullptr ? nullptr : view.data(), view.stride().n, static_cast<int>(view.stride().y)};
  }
  __device__ T* sample(int element) const { return kept(first + element * sample_stride); }
};

/// Shares out a rectangle among the threads, so that each stays in a column and works out its place there only once.
struct Walk {
  int columns;  ///< that the threads take at once
  int rows;     ///< likewise
  int turns;    ///< in a column

  static constexpr Walk of(int columns, int rows, int threads) {
    Walk best{};
    int least_cost = 0;
    for (int passes = pieces_in(columns, threads); passes <= 2 * pieces_in(columns, threads) + 1; ++passes) {
      const int width = pieces_in(columns, passes);
      const Walk walk{width, threads / width, pieces_in(rows, threads / width)};
      if (least_cost > 0 && passes * (walk.turns + 1) >= least_cost) continue;
      best = walk;
      least_cost = passes * (walk.turns + 1);
    }
    return best;
  }
};

template <class Known>
struct CodingTile {
  static constexpr CodingTiling t = Known::tiling;
  /// The features that a lane moves at once.
  static constexpr int width = t.features % 2 == 0 ? 2 : 1;
  static constexpr int lane_cells = t.cells / 4;
  /// A lane's share of the code, for each job of its warpgroup.
  using Values = float[t.passes][t.cells / 2];

  unsigned number;
  int x = static_cast<int>(number % t.x.tiles);
  int y = static_cast<int>(number / t.x.tiles % t.y.tiles);
  int sample = static_cast<int>(number / t.tiles());
  int warpgroup = warpgroup_index();

  __device__ int job(int pass) const {
    return (t.work == CodingWork::project ? static_cast<int>(blockIdx.y) : pass) * t.warpgroups + warpgroup;
  }

  /// A lane's neurons in one job. Its cell 2j + e has feature r at `place(2j + e, r)` among its values.
  struct Neurons {
    int y;
    int x;
    int feature;

    __device__ static constexpr int place(int cell, int r) { return cell / 2 * 4 + 2 * r + cell % 2; }
    __device__ static constexpr int down(int cell) { return t.is_flat ? 0 : cell / 2; }
    __device__ static constexpr int right(int cell) { return (t.is_flat ? cell / 2 * core_side : 0) + cell % 2; }

    __device__ bool has(int cell, int r) const {
      return (t.y.cells % t.y.tile == 0 || y + down(cell) < t.y.cells) &&
             (t.x.cells % t.x.tile == 0 || x + right(cell) < t.x.cells) &&
             (t.features % product_rows == 0 || feature + r < t.features);
    }
    __device__ int in_row(int cell, int r) const { return x * t.features + feature + (right(cell) * t.features + r); }
    __device__ int number(int cell, int r) const {
      return y * t.x.cells * t.features + in_row(0, 0) + ((down(cell) * t.x.cells + right(cell)) * t.features + r);
    }
  };

  __device__ Neurons neurons(int job) const {
    return {y * t.y.tile, x * t.x.tile + lane_cell(), job * product_rows + lane_row()};
  }

  /// Calls visit(the place of the first value, its address) for each group of a lane's neurons in a stored activity.
  template <class Visit>
  __device__ void for_each_stored(const Sheet<float>& activity, int job, const Visit& visit) const {
    const Neurons own = neurons(job);
    float* const first = activity.sample(sample) + own.y * activity.row_stride;
#pragma unroll
    for (int i = 0; i < 2 * lane_cells; i += width) {
      if (own.has(i / 2, i % 2))
        visit(Neurons::place(i / 2, i % 2), first + own.down(i / 2) * activity.row_stride + own.in_row(i / 2, i % 2));
    }
  }

  /// The scale for the largest of all threads' values. It has a barrier, and another must come before its next use.
  __device__ static HalfScale common_scale(float largest) {
    __shared__ unsigned of_warps[t.threads / warp_size];
    const unsigned own = __reduce_max_sync(whole_warp, __float_as_uint(largest));
    if (lane_index() == 0) of_warps[threadIdx.x / warp_size] = own;
    __syncthreads();
    return HalfScale(__uint_as_float(__reduce_max_sync(whole_warp, of_warps[lane_index() % (t.threads / warp_size)])));
  }
};

}  // namespace gsyn::cuda
