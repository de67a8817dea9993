#pragma once

// An ActivityGradient with enough rows to fill the card. The weights pass through a ring.

#include "cudakernels/tiles/weight_ring.cuh"
#include "cudakernels/training/product_rows.cuh"

namespace gsyn::cuda::adjoint {

inline constexpr int large_threads = 3 * warpgroup_threads;
inline constexpr int large_rows = 3 * warpgroup_rows;

// A thread block keeps its tile of columns, and takes several tiles of rows.
template <int Strips, int Parts>
__global__ void __launch_bounds__(large_threads, 1) large_tile_kernel(const __grid_constant__ Product p) {
  extern __shared__ __align__(128) std::byte slots[];
  __shared__ RingState state;
  constexpr int stage_bytes = Strips * Parts * stage_panels * panel_bytes;
  WeightRing ring({.segments = p.shape.stages * quad_size, .width = stage_bytes / (quad_size * strip_columns * 4)},
                  state, slots);
  const int column_tile = static_cast<int>(blockIdx.x) % p.shape.column_tiles;
  const int first = static_cast<int>(blockIdx.x) / p.shape.column_tiles * large_rows;
  const int pitch = static_cast<int>(gridDim.x) / p.shape.column_tiles * large_rows;
  const auto own = static_cast<int>(threadIdx.x / warp_size * warp_rows + lane_index() / quad_size);
  LaneRows rows(p, first + own);
  await_earlier_kernels(false);
  __syncthreads();
  ring.start(p.panels + Index{column_tile} * p.shape.stages * stage_bytes, (p.rows - first + pitch - 1) / pitch);
  ring.share_among(large_threads / warp_size);
  __syncthreads();
  RowValues values = rows.load(0);
#pragma unroll 1
  for (int row = first; row < p.rows; row += pitch) {
    Accumulators totals[Strips] = {};
    LaneRows::prefetch(p, row + pitch + own);
#pragma unroll 1
    for (int stage = 0; stage < p.shape.stages; ++stage) {
      RowWords high[stage_panels];
      RowWords low[stage_panels];
      float factors[2];
      values.split(high, low, factors);
      const Panels panels = ring.acquire();
#pragma unroll
      for (int strip = 0; strip < Strips; ++strip) {
        // The tensor cores round towards zero, so each stage starts from 0 with its smallest products.
        Accumulators sums;
        const Panels high_weights = panels + ((strip + 1) * Parts - 1) * stage_panels;
        if constexpr (Parts > 1) {
          start_products<Operand::half, stage_panels>(sums, high, panels + strip * Parts * stage_panels, false);
          start_products<Operand::half, stage_panels>(sums, low, high_weights, true);
        }
        start_products<Operand::half, stage_panels>(sums, high, high_weights, Parts > 1);
        if (strip == 0) {
          if (stage + 1 == p.shape.stages) rows.move_to(row + pitch + own);
          values = rows.load(stage + 1 == p.shape.stages ? 0 : stage + 1);
        }
        await_products(sums);
        if (strip == Strips - 1) ring.release(stage * quad_size, 0);
#pragma unroll
        for (int i = 0; i < accumulator_count; ++i)
          totals[strip][i] = fmaf(sums[i], factors[i / 2 % 2], totals[strip][i]);
      }
    }
#pragma unroll
    for (int k = 0; k < Strips * 8; ++k) {
      p.store(row + own + k % 2 * 8, column_tile * Strips * panel_columns + k / 2 * 16 + quad_lane() * 4,
              four_of(totals[k / 8] + k % 8 / 2 * 8, k % 2));
    }
  }
}

}  // namespace gsyn::cuda::adjoint
