#pragma once

// Which cells and columns a lane works on.

#include <bit>

#include "cudakernels/lanes.cuh"
#include "cudakernels/positions.cuh"
#include "cudakernels/threads.cuh"
#include "cudakernels/tiles/tiling.hpp"

namespace gsyn::cuda {

__device__ inline int quad_lane() { return static_cast<int>(threadIdx.x % quad_size); }

/// Gives the value back, in a way that the compiler cannot see through. It would otherwise work out a loop's constants
/// anew in every turn. The whole warp must call it.
template <class T>
__device__ T pinned(T value) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<T>(pinned(reinterpret_cast<std::uintptr_t>(value)));
  } else {
    return __shfl_sync(whole_warp, value, lane_index());
  }
}

/// A row that lies beyond the layer is not valid, and has the first cell's position, so that it can be read.
struct Row {
  int step = 0;
  int n = 0;
  int z = 0;
  int y = 0;
  int x = 0;
  bool valid = false;

  __device__ Dims at(Index feature) const { return {n, z, y, x, feature}; }
};

/// Numbers the cells of some steps so that those of a pooling window follow each other.
class RowOrder {
 public:
  RowOrder(const Dims& extent, const Spatial& pool, Index steps)
      : extent_(extent),
        batch_(extent.n),
        windows_{Divisor(ceil_div(extent.z, pool[0])), Divisor(ceil_div(extent.y, pool[1])),
                 Divisor(ceil_div(extent.x, pool[2]))},
        pool_bits_{bits_of(pool[0]), bits_of(pool[1]), bits_of(pool[2])},
        count_(static_cast<unsigned>(steps * count(extent, pool))) {}

  static Index count(const Dims& extent, const Spatial& pool) {
    return extent.n * round_up(extent.z, pool[0]) * round_up(extent.y, pool[1]) * round_up(extent.x, pool[2]);
  }

  GSYN_HOST_DEVICE unsigned count() const { return count_; }
  __device__ Dims window_of(const Row& row, Index feature) const {
    return {row.n, row.z >> pool_bits_[0], row.y >> pool_bits_[1], row.x >> pool_bits_[2], feature};
  }

  __device__ Row operator[](unsigned number) const {
    if (number >= count_) return {};
    int place[spatial_axes];
#pragma unroll
    for (int axis = spatial_axes - 1; axis >= 0; --axis) {
      place[axis] = static_cast<int>(number & ((1U << pool_bits_[axis]) - 1));
      number >>= pool_bits_[axis];
    }
#pragma unroll
    for (int axis = spatial_axes - 1; axis >= 0; --axis) place[axis] += windows_[axis].take(number) << pool_bits_[axis];
    const int n = batch_.take(number);
    if (place[0] >= extent_.z || place[1] >= extent_.y || place[2] >= extent_.x) return {};
    return {static_cast<int>(number), n, place[0], place[1], place[2], true};
  }

 private:
  static int bits_of(Index power_of_two) { return std::countr_zero(static_cast<unsigned>(power_of_two)); }

  Dims extent_;
  Divisor batch_;
  Divisor windows_[spatial_axes];
  int pool_bits_[spatial_axes];
  unsigned count_;
};

/// A lane's two rows, and its eight columns in each strip.
struct LaneCoords {
  Row rows[2];
  int group = 0;
  int column = 0;   ///< the first, within the group
  int columns = 0;  ///< of the group
  int slice = 0;

  /// `first_row` is the warp's, and `first_column` the strip's.
  __device__ LaneCoords(const RowOrder& order, unsigned first_row, int in_group, int first_column, int group_columns,
                        int in_slice)
      : rows{order[first_row + lane_index() / quad_size * 2], order[first_row + lane_index() / quad_size * 2 + 1]},
        group(in_group),
        column(first_column + quad_lane() * lane_columns),
        columns(group_columns),
        slice(in_slice) {}

  __device__ int feature() const { return group * columns + column; }
  /// How many of the eight exist.
  __device__ int count(int strip, int row) const {
    return rows[row].valid ? max(min(columns - column - strip * strip_columns, lane_columns), 0) : 0;
  }
};

/// A lane's eight columns of one row.
struct Fragment {
  float value[lane_columns];

  /// Reads the first `count`. With `wide`, that is a multiple of four and the address is aligned.
  __device__ static Fragment load(const float* address, int count, bool wide) {
    Fragment fragment{};
    if (wide) {
      if (count > 0) fragment.set_half(0, *reinterpret_cast<const float4*>(address));
      if (count > 4) fragment.set_half(4, *reinterpret_cast<const float4*>(address + 4));
    } else {
#pragma unroll
      for (int i = 0; i < lane_columns; ++i) fragment.value[i] = i < count ? address[i] : 0;
    }
    return fragment;
  }

  __device__ void store(float* address, int count, bool wide) const {
    if (wide) {
      if (count > 0) *reinterpret_cast<float4*>(address) = {value[0], value[1], value[2], value[3]};
      if (count > 4) *reinterpret_cast<float4*>(address + 4) = {value[4], value[5], value[6], value[7]};
    } else {
#pragma unroll
      for (int i = 0; i < lane_columns; ++i) {
        if (i < count) address[i] = value[i];
      }
    }
  }

  __device__ void operator+=(const Fragment& other) {
#pragma unroll
    for (int i = 0; i < lane_columns; ++i) value[i] += other.value[i];
  }

  __device__ void set_half(int first, const float4& four) {
    value[first] = four.x;
    value[first + 1] = four.y;
    value[first + 2] = four.z;
    value[first + 3] = four.w;
  }
};

template <int Strips>
struct Sums {
  Fragment of[Strips][2];  ///< [strip, row]

  __device__ void operator+=(const Sums& other) {
#pragma unroll
    for (int k = 0; k < Strips * 2; ++k) of[k / 2][k % 2] += other.of[k / 2][k % 2];
  }
};

}  // namespace gsyn::cuda
