#pragma once

// A float32 matrix product on the float16 tensor cores. Each factor is cut into blocks of 16 terms. A block is scaled
// by its own power of two and split into a high and a low part, and three of the four products are taken. That leaves
// an error of about 2^-22 in a term, or of 2^-40 of the block's largest value.
//
// Lane 4g + q holds terms 4q to 4q + 3 of rows g and g + 8, and gets columns 4q to 4q + 3 of those rows. So a result
// can be the left factor of the next product without moving between lanes.

#include <cuda_fp16.h>

#include "cudakernels/launch.cuh"

namespace gsyn::cuda {

inline constexpr int block_side = 16;

/// A lane's share of `Blocks` blocks of 16 rows.
template <int Blocks>
using LaneValues = Lanes<4>[Blocks][2];

__device__ inline int lane_row(int block, int half) { return block * block_side + half * 8 + lane_index() / 4; }
__device__ inline int lane_term() { return lane_index() % 4 * 4; }
/// The column that a lane holds in place of row `half` of a right factor.
__device__ inline int lane_column(int half) { return lane_index() / 8 * 4 + half * 2 + lane_index() / 4 % 2; }

struct SplitBlock {
  Packed<unsigned, 4> high[warp_size];
  Packed<unsigned, 4> low[warp_size];
};

/// The whole warp splits blocks that share one scale. Returns what undoes it.
template <int Blocks>
__device__ float split(const LaneValues<Blocks>& values, SplitBlock* out) {
  unsigned largest = 0;
#pragma unroll
  for (int i = 0; i < Blocks * 8; ++i)
    largest = max(largest, __float_as_uint(fabsf(values[i / 8][i / 4 % 2].lane[i % 4])));
  // The largest value comes to lie between 2^14 and 2^15.
  const unsigned exponent = max(__reduce_max_sync(whole_warp, largest) >> 23U, 15U);
  const float scale = __uint_as_float((268 - exponent) << 23U);
#pragma unroll
  for (int block = 0; block < Blocks; ++block) {
    Packed<unsigned, 4> high;
    Packed<unsigned, 4> low;
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const float first = values[block][word % 2].lane[word / 2 * 2] * scale;
      const float second = values[block][word % 2].lane[word / 2 * 2 + 1] * scale;
      const __half2 rounded = __floats2half2_rn(first, second);
      const __half2 rest = __floats2half2_rn(first - __low2float(rounded), second - __high2float(rounded));
      memcpy(&high.element[word], &rounded, sizeof(rounded));
      memcpy(&low.element[word], &rest, sizeof(rest));
    }
    out[block].high[lane_index()] = high;
    out[block].low[lane_index()] = low;
  }
  return __uint_as_float((exponent - 14) << 23U);
}

/// Split blocks in the order of their terms, with the scale of each 16 terms.
struct SplitFactor {
  SplitBlock* blocks;
  float* scales;

  __device__ SplitFactor operator+(int count) const { return {blocks + count, scales + count}; }
};

__device__ inline void add_product(float (&sums)[4], const Packed<unsigned, 4>& left, const Packed<unsigned, 4>& right,
                                   int half) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
      "%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left.element[0]), "r"(left.element[1]), "r"(left.element[2]), "r"(left.element[3]),
        "r"(right.element[half]), "r"(right.element[half + 2]));
}

/// One warp's product of `Blocks` · 16 rows in shared memory with 16 columns in global memory.
template <int Blocks>
__device__ void multiply(const SplitFactor& left, const SplitFactor& right, int depth, LaneValues<Blocks>& sums) {
  // With fewer rows, a block of the right factor is used up sooner, so more must be on their way.
  constexpr int ahead = Blocks >= 4 ? 2 : 4;
  Packed<unsigned, 4> highs[ahead];
  Packed<unsigned, 4> lows[ahead];
  float scales[ahead];
  const auto fetch = [&](int slot, int k) {
    if (k >= depth) return;
    highs[slot] = right.blocks[k].high[lane_index()];
    lows[slot] = right.blocks[k].low[lane_index()];
    scales[slot] = right.scales[k];
  };
#pragma unroll
  for (int slot = 0; slot < ahead; ++slot) fetch(slot, slot);
#pragma unroll
  for (int i = 0; i < Blocks * 2; ++i) sums[i / 2][i % 2] = Lanes<4>::all(0);
#pragma unroll 1
  for (int first = 0; first < depth; first += ahead) {
#pragma unroll
    for (int slot = 0; slot < ahead; ++slot) {
      const int k = first + slot;
      if (k >= depth) break;
      const float scale = left.scales[k] * scales[slot];
#pragma unroll
      for (int block = 0; block < Blocks; ++block) {
        const Packed<unsigned, 4> high = left.blocks[k * Blocks + block].high[lane_index()];
        const Packed<unsigned, 4> low = left.blocks[k * Blocks + block].low[lane_index()];
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          // The tensor cores round towards zero, so each block starts from 0, and is then added with proper rounding.
          float part[4] = {};
          add_product(part, low, highs[slot], half);
          add_product(part, high, lows[slot], half);
          add_product(part, high, highs[slot], half);
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            float& sum = sums[block][i / 2].lane[half * 2 + i % 2];
            sum = fmaf(part[i], scale, sum);
          }
        }
      }
      fetch(slot, k + ahead);
    }
  }
}

}  // namespace gsyn::cuda
