#pragma once

// What the kernels of an ActivityGradient share. Each lane loads its own share of two rows, and splits it in registers
// with a scale for each row and stage. The weights are split beforehand.

#include "cudakernels/lanes.cuh"
#include "cudakernels/tiles/rows.cuh"
#include "cudakernels/tiles/tensor_core.cuh"
#include "cudakernels/training/half_parts.cuh"
#include "cudakernels/window_sites.cuh"

namespace gsyn::cuda::adjoint {

inline constexpr int panel_columns = 64;
inline constexpr int panel_terms = 16;
/// A stage is so many features of one tap.
inline constexpr int stage_panels = 2;
inline constexpr int stage_terms = stage_panels * panel_terms;

/// Of the packed weights, which are ordered by tile, stage, strip and part. The low part comes first.
struct Shape {
  int features;  // of a tap
  int stages;
  int strips;  // of a tile, each as wide as a panel
  int parts;
  int column_tiles;

  __host__ __device__ int stage_bytes() const { return strips * parts * stage_panels * panel_bytes; }
  __host__ __device__ Index tile_bytes() const { return Index{stages} * stage_bytes(); }
  __host__ __device__ int padded_columns() const { return column_tiles * strips * panel_columns; }
  /// A factor for each column follows the panels.
  __host__ __device__ Index panels_bytes() const { return column_tiles * tile_bytes(); }
};

struct Product {
  Windows windows;
  Unraveller cells;
  Unraveller taps;
  int rows;
  Shape shape;
  const float* in;
  const std::byte* panels;
  const float* column_factors;
  // A strided transpose has the columns of several output cells in each row.
  Windows phases;
  Unraveller by_phases;
  Divisor cell_columns;
  float* out;
  BlendIn<float> blend;

  /// Takes the sums of four neighbouring columns.
  __device__ void store(int row, int column, Lanes<4> sums) const {
    const Site cell = cells(min(row, rows - 1));
    const Site corner = phases.corner(cell.offset, cell.z, cell.y, cell.x);
    const auto factors = Lanes<4>::load(column_factors + column);
    auto rest = static_cast<unsigned>(column);
    const int feature = cell_columns.take(rest);
    const Site phase = by_phases(rest);
    const Site tap = phases.tap(phase.z, phase.y, phase.x, feature);
#pragma unroll
    for (int i = 0; i < 4; ++i) sums.lane[i] *= factors.lane[i];
    if (row < rows && phase.offset == 0 && phases.holds(corner, tap))
      sums.blend_into(out + (corner.offset + tap.offset), blend);
  }
};

/// Of the eight sums that a lane has in 16 columns, those of its row r.
__device__ inline Lanes<4> four_of(const float* sums, int r) {
  return {sums[2 * r], sums[2 * r + 1], sums[2 * r + 4], sums[2 * r + 5]};
}

class LaneRows {
 public:
  __device__ LaneRows(const Product& p, int first_row) : p_(p) { move_to(first_row); }

  __device__ void move_to(int first_row) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const Site cell = p_.cells(min(first_row + 8 * r, p_.rows - 1));
      corners_[r] = p_.windows.corner(cell.offset, cell.z, cell.y, cell.x);
    }
  }

  /// The taps come first, since they read much the same cells.
  __device__ void load(int stage) {
    const Site place = p_.taps(stage);
    const int feature = place.offset * stage_terms + quad_lane() * vector_width;
    const Site tap = p_.windows.tap(place.z, place.y, place.x, feature);
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const bool holds = p_.windows.holds(corners_[r], tap);
      const auto* first = reinterpret_cast<const float4*>(p_.in + (corners_[r].offset + tap.offset));
#pragma unroll
      for (int i = 0; i < stage_panels; ++i)
        values_[r][i] =
            holds && feature + i * panel_terms < p_.shape.features ? __ldg(first + i * quad_size) : float4{};
    }
  }

  __device__ void split(RowWords (&high)[stage_panels], RowWords (&low)[stage_panels], float (&factors)[2]) const {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      float largest = 0;
#pragma unroll
      for (const float4& four : values_[r])
        largest = fmaxf(largest, fmaxf(fmaxf(fabsf(four.x), fabsf(four.y)), fmaxf(fabsf(four.z), fabsf(four.w))));
      largest = fmaxf(largest, __shfl_xor_sync(whole_warp, largest, 1));
      const HalfScale scale(fmaxf(largest, __shfl_xor_sync(whole_warp, largest, 2)));
      factors[r] = scale.inverse();
#pragma unroll
      for (int k = 0; k < 2 * stage_panels; ++k) {
        const float4& four = values_[r][k / 2];
        const float by = scale.factor();
        const HalfParts parts =
            k % 2 == 0 ? HalfParts::of(four.x * by, four.y * by) : HalfParts::of(four.z * by, four.w * by);
        high[k / 2][k % 2 * 2 + r] = parts.high;
        low[k / 2][k % 2 * 2 + r] = parts.low;
      }
    }
  }

 private:
  const Product& p_;
  Site corners_[2];
  float4 values_[2][stage_panels];
};

}  // namespace gsyn::cuda::adjoint
