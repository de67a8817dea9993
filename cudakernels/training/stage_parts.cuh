#pragma once

// The factors of a gradient's product, in float16 parts. Each lane loads its own share of two rows, and splits it in
// registers with a scale for each row and stage. The weights are split beforehand.

#include "cudakernels/half_parts.cuh"
#include "cudakernels/tiles/rows.cuh"
#include "cudakernels/tiles/tensor_core.cuh"

namespace gsyn::cuda::adjoint {

inline constexpr int most_taps = 64;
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

  GSYN_HOST_DEVICE int stage_bytes() const { return strips * parts * stage_panels * panel_bytes; }
  GSYN_HOST_DEVICE Index tile_bytes() const { return Index{stages} * stage_bytes(); }
  GSYN_HOST_DEVICE int padded_columns() const { return column_tiles * strips * panel_columns; }
  /// A factor for each column follows the panels.
  GSYN_HOST_DEVICE Index panels_bytes() const { return column_tiles * tile_bytes(); }
  GSYN_HOST_DEVICE Index bytes() const { return panels_bytes() + padded_columns() * Index{sizeof(float)}; }
};

/// A lane has four neighbouring terms of each panel, in two rows that are 8 apart.
struct RowValues {
  float4 of[2][stage_panels];

  __device__ void split(RowWords (&high)[stage_panels], RowWords (&low)[stage_panels], float (&factors)[2]) const {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      float largest = 0;
#pragma unroll
      for (const float4& four : of[r])
        largest = fmaxf(largest, fmaxf(fmaxf(fabsf(four.x), fabsf(four.y)), fmaxf(fabsf(four.z), fabsf(four.w))));
      largest = fmaxf(largest, __shfl_xor_sync(whole_warp, largest, 1));
      const HalfScale scale(fmaxf(largest, __shfl_xor_sync(whole_warp, largest, 2)));
      factors[r] = scale.inverse();
#pragma unroll
      for (int k = 0; k < 2 * stage_panels; ++k) {
        const float4& four = of[r][k / 2];
        const float by = scale.factor();
        const HalfParts parts =
            k % 2 == 0 ? HalfParts::of(four.x * by, four.y * by) : HalfParts::of(four.z * by, four.w * by);
        high[k / 2][k % 2 * 2 + r] = parts.high;
        low[k / 2][k % 2 * 2 + r] = parts.low;
      }
    }
  }
};

/// Of the eight sums that a lane has in 16 columns, those of its row r.
__device__ inline Lanes<4> four_of(const float* sums, int r) {
  return {sums[2 * r], sums[2 * r + 1], sums[2 * r + 4], sums[2 * r + 5]};
}

}  // namespace gsyn::cuda::adjoint
