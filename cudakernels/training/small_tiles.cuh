#pragma once

// A gradient's product with few rows, as one step of a loop has. A thread block keeps the weights of a small tile in
// shared memory, and its warps share out the stages.

#include "cudakernels/spike_gradient/ring.cuh"
#include "cudakernels/training/stage_parts.cuh"

namespace gsyn::cuda::adjoint {

inline constexpr int small_warps = 8;
inline constexpr int small_threads = small_warps * warp_size;
inline constexpr int small_side = 32;
inline constexpr int half_panel = panel_bytes / 2;
inline constexpr int warp_sums_bytes = small_warps * small_side * small_side * 4;

GSYN_HOST_DEVICE inline Index small_tile_bytes(const Shape& shape) {
  return warp_sums_bytes + Index{shape.stages} * shape.parts * stage_panels * half_panel;
}

/// The whole thread block makes it, for the columns of its blockIdx.x.
template <int Parts>
class SmallTile {
 public:
  __device__ SmallTile(const Shape& shape, const std::byte* panels, std::byte* shared)
      : stages_(shape.stages),
        of_warps_(reinterpret_cast<Lanes<4>*>(shared)),
        weights_(shared_address(shared) + warp_sums_bytes) {
    const auto strip = static_cast<int>(blockIdx.x / 2);
    const std::byte* first = panels + strip / shape.strips * shape.tile_bytes() +
                             strip % shape.strips * 2 * stage_bytes + blockIdx.x % 2 * half_panel + lane_index() * 16;
    for (int stage = warp(); stage < stages_; stage += small_warps) {
#pragma unroll
      for (int i = 0; i < stage_bytes / 512; ++i) {
        start_copy(weights_ + stage * stage_bytes + i * 512 + lane_index() * 16,
                   first + stage * shape.stage_bytes() + i / 2 * panel_bytes + i % 2 * 512, true);
      }
    }
  }

  /// Where the four sums lie that a thread gets.
  __device__ static int row() { return static_cast<int>(threadIdx.x / 8); }
  __device__ static int column() { return static_cast<int>(blockIdx.x * small_side + threadIdx.x % 8 * 4); }

  /// load(stage, m) gives a lane's RowValues, or their like, for the rows from 16 m on. A barrier must come
  /// between two products.
  template <class Load>
  __device__ Lanes<4> multiply(const Load& load) const {
    constexpr int together = 4;
    float totals[2][16] = {};
#pragma unroll 1
    for (int first = warp(); first < stages_; first += together * small_warps) {
      decltype(load(0, 0)) values[together][2];
#pragma unroll
      for (int k = 0; k < 2 * together; ++k) values[k / 2][k % 2] = load(first + k / 2 * small_warps, k % 2);
      asm volatile("cp.async.wait_all;" ::: "memory");
      __syncwarp();
#pragma unroll
      for (int k = 0; k < together; ++k) {
        if (first + k * small_warps < stages_) add_stage(values[k], first + k * small_warps, totals);
      }
    }
#pragma unroll
    for (int k = 0; k < 8; ++k) {
      of_warps_[warp() * small_threads + (k / 2 * 8 + lane_index() / quad_size) * 8 + k % 2 * 4 + quad_lane()] =
          four_of(totals[k / 4] + k % 2 * 8, k / 2 % 2);
    }
    __syncthreads();
    Lanes<4> sums{};
#pragma unroll
    for (int other = 0; other < small_warps; ++other) {
      const Lanes<4> own = of_warps_[other * small_threads + threadIdx.x];
#pragma unroll
      for (int i = 0; i < 4; ++i) sums.lane[i] += own.lane[i];
    }
    return sums;
  }

 private:
  static constexpr int stage_bytes = Parts * stage_panels * half_panel;

  __device__ static int warp() { return static_cast<int>(threadIdx.x / warp_size); }

  template <class Values>
  __device__ void add_stage(const Values (&values)[2], int stage, float (&totals)[2][16]) const {
    RowWords parts[2][2][stage_panels];
    float factors[2][2];
#pragma unroll
    for (int m = 0; m < 2; ++m) values[m].split(parts[m][0], parts[m][1], factors[m]);
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      std::uint32_t b[Parts * stage_panels][4];
#pragma unroll
      for (int i = 0; i < Parts * stage_panels; ++i) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(b[i][0]), "=r"(b[i][1]), "=r"(b[i][2]), "=r"(b[i][3])
                     : "r"(weights_ + stage * stage_bytes + i * half_panel + j * 512 + lane_index() * 16));
      }
      float sums[2][8] = {};
      for_each_part_product([&](bool row_is_low, bool weight_is_low) {
#pragma unroll
        for (int k = 0; k < 4 * stage_panels && (Parts > 1 || !(row_is_low || weight_is_low)); ++k) {
          const std::uint32_t* own = b[(weight_is_low ? 0 : Parts - 1) * stage_panels + k / 4] + k % 2 * 2;
          mma<Operand::half>(sums[k / 2 % 2] + k % 2 * 4, parts[k / 2 % 2][row_is_low][k / 4], own[0], own[1]);
        }
      });
#pragma unroll
      for (int k = 0; k < 16; ++k)
        totals[k / 8][j * 8 + k % 8] =
            fmaf(sums[k / 8][k % 8], factors[k / 8][k / 2 % 2], totals[k / 8][j * 8 + k % 8]);
    }
  }

  int stages_;
  Lanes<4>* of_warps_;
  std::uint32_t weights_;
};

}  // namespace gsyn::cuda::adjoint
