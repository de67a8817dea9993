#pragma once

// An ActivityGradient with few rows, as one step of a loop has. The warps of a thread block share out the stages of a
// small tile. Its weights arrive while the kernel before it still runs.

#include "cudakernels/spike_gradient/ring.cuh"
#include "cudakernels/training/product_rows.cuh"

namespace gsyn::cuda::adjoint {

inline constexpr int small_warps = 16;
inline constexpr int small_side = 32;
inline constexpr int half_panel = panel_bytes / 2;

inline int small_tile_bytes(const Shape& shape) {
  return std::max(shape.stages * shape.parts * stage_panels * half_panel, small_warps * small_side * small_side * 4);
}

/// Adds the products of 16 rows with the 32 columns at this shared address.
template <int Parts>
__device__ void add_stage(const LaneRows& rows, std::uint32_t weights, float (&totals)[16]) {
  RowWords parts[2][stage_panels];
  float factors[2];
  rows.split(parts[0], parts[1], factors);
#pragma unroll
  for (int j = 0; j < 2; ++j) {
    std::uint32_t b[Parts * stage_panels][4];
#pragma unroll
    for (int i = 0; i < Parts * stage_panels; ++i) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(b[i][0]), "=r"(b[i][1]), "=r"(b[i][2]), "=r"(b[i][3])
                   : "r"(weights + i * half_panel + j * 512 + lane_index() * 16));
    }
    float sums[8] = {};
    for_each_part_product([&](bool row_is_low, bool weight_is_low) {
#pragma unroll
      for (int k = 0; k < 2 * stage_panels && (Parts > 1 || !(row_is_low || weight_is_low)); ++k) {
        const std::uint32_t* own = b[(weight_is_low ? 0 : Parts - 1) * stage_panels + k / 2] + k % 2 * 2;
        mma<Operand::half>(sums + k % 2 * 4, parts[row_is_low][k / 2], own[0], own[1]);
      }
    });
#pragma unroll
    for (int i = 0; i < 8; ++i) totals[j * 8 + i] = fmaf(sums[i], factors[i / 2 % 2], totals[j * 8 + i]);
  }
}

template <int Parts>
__global__ void __launch_bounds__(small_warps* warp_size, 1) small_tile_kernel(const __grid_constant__ Product p) {
  extern __shared__ __align__(128) std::byte slots[];
  const Shape& shape = p.shape;
  const auto first_row = static_cast<int>(blockIdx.y) * small_side;
  const auto first_column = static_cast<int>(blockIdx.x) * small_side;
  const auto warp = static_cast<int>(threadIdx.x / warp_size);
  constexpr int own_bytes = Parts * stage_panels * half_panel;
  const int strip = first_column / panel_columns;
  const std::byte* weights = p.panels + strip / shape.strips * shape.tile_bytes() +
                             strip % shape.strips * 2 * own_bytes + blockIdx.x % 2 * half_panel;
  // They were packed at the end of the batch before, or earlier.
  for (int stage = warp; stage < shape.stages; stage += small_warps) {
#pragma unroll
    for (int i = 0; i < own_bytes / 512; ++i) {
      start_copy(shared_address(slots) + stage * own_bytes + i * 512 + lane_index() * 16,
                 weights + stage * shape.stage_bytes() + i / 2 * panel_bytes + i % 2 * 512 + lane_index() * 16, true);
    }
  }
  const int own_row = lane_index() / quad_size;
  LaneRows rows[]{{p, first_row + own_row}, {p, first_row + warp_rows + own_row}};
  await_earlier_kernels();
  rows[0].load(warp);
  rows[1].load(warp);
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncwarp();
  float totals[2][16] = {};
#pragma unroll 1
  for (int stage = warp; stage < shape.stages; stage += small_warps) {
#pragma unroll
    for (int m = 0; m < 2; ++m) {
      add_stage<Parts>(rows[m], shared_address(slots) + stage * own_bytes, totals[m]);
      rows[m].load(stage + small_warps);
    }
  }

  constexpr int fours = small_side * small_side / 4;
  auto* of_warps = reinterpret_cast<Lanes<4>*>(slots);
  __syncthreads();
#pragma unroll
  for (int k = 0; k < 8; ++k)
    of_warps[warp * fours + (k / 2 * 8 + own_row) * 8 + k % 2 * 4 + quad_lane()] =
        four_of(totals[k / 4] + k % 2 * 8, k / 2 % 2);
  __syncthreads();
  if (threadIdx.x >= fours) return;
  Lanes<4> sums{};
#pragma unroll
  for (int k = 0; k < 4 * small_warps; ++k) sums.lane[k % 4] += of_warps[k / 4 * fours + threadIdx.x].lane[k % 4];
  p.store(first_row + static_cast<int>(threadIdx.x / 8), first_column + static_cast<int>(threadIdx.x % 8 * 4), sums);
}

}  // namespace gsyn::cuda::adjoint
