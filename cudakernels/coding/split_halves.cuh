#pragma once

// A float32 matrix product on the float16 tensor cores. Each factor is cut into blocks of 16 terms. A block is scaled
// by its own power of two and split into a high and a low part, and three of the four products are taken. That leaves
// an error of about 2^-22 in a term, or of 2^-40 of the block's largest value.
//
// Lane 4g + q holds terms 4q to 4q + 3 of rows g and g + 8, and gets columns 4q to 4q + 3 of those rows. So a result
// can be the left factor of the next product without moving between lanes.

#include "cudakernels/lanes.cuh"
#include "cudakernels/mma.cuh"

namespace gsyn::cuda {

inline constexpr int block_side = 16;
/// A right factor is read ahead, by up to this many blocks and scales beyond its end.
inline constexpr int spare_blocks = 4;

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

enum class Side { left, right };

__device__ inline unsigned as_halves(float low, float high) {
  unsigned word;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}

__device__ inline float2 of_halves(unsigned word) {
  float2 pair;
  asm("{ .reg .f16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
      : "=f"(pair.x), "=f"(pair.y)
      : "r"(word));
  return pair;
}

/// The whole warp splits blocks that share one scale. Returns what undoes it.
template <Side Factor, int Blocks>
__device__ float split(const LaneValues<Blocks>& values, SplitBlock* out) {
  float largest = 0;
#pragma unroll
  for (int i = 0; i < Blocks * 8; ++i) largest = fmaxf(largest, fabsf(values[i / 8][i / 4 % 2].lane[i % 4]));
  // The largest value comes to lie between 2^14 and 2^15.
  const unsigned exponent = max(__reduce_max_sync(whole_warp, __float_as_uint(largest)) >> 23U, 15U);
  const float scale = __uint_as_float((268 - exponent) << 23U);
#pragma unroll
  for (int block = 0; block < Blocks; ++block) {
    Packed<unsigned, 4> high;
    Packed<unsigned, 4> low;
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      // In the order in which the tensor cores want their registers.
      const int half = Factor == Side::left ? word % 2 : word / 2;
      const int pair = Factor == Side::left ? word / 2 : word % 2;
      const float first = values[block][half].lane[2 * pair] * scale;
      const float second = values[block][half].lane[2 * pair + 1] * scale;
      const unsigned rounded = high.element[word] = as_halves(first, second);
      const float2 kept = of_halves(rounded);
      low.element[word] = as_halves(first - kept.x, second - kept.y);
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

/// One warp's product of `Blocks` · 16 rows in shared memory with 16 columns in global memory.
template <int Blocks>
__device__ void multiply(const SplitFactor& left, const SplitFactor& right, int depth, LaneValues<Blocks>& sums) {
  // With fewer rows, a block of the right factor is used up sooner, so more must be on their way.
  constexpr int ahead = Blocks >= 4 ? spare_blocks / 2 : spare_blocks;
  Packed<unsigned, 4> highs[ahead];
  Packed<unsigned, 4> lows[ahead];
  float scales[ahead];
  const Packed<unsigned, 4>* coming = kept(&right.blocks->high[lane_index()]);
  const float* coming_scales = kept(right.scales);
  const auto fetch = [&](int slot, int k) {
    highs[slot] = coming[k * 2 * warp_size];
    lows[slot] = coming[(k * 2 + 1) * warp_size];
    scales[slot] = coming_scales[k];
  };
#pragma unroll
  for (int slot = 0; slot < ahead; ++slot) fetch(slot, slot);
#pragma unroll
  for (int i = 0; i < Blocks * 2; ++i) sums[i / 2][i % 2] = Lanes<4>::all(0);
  const Packed<unsigned, 4>* own = &left.blocks->high[lane_index()];
  const float* own_scales = left.scales;
  const auto take = [&](int slot) {
    const float scale = own_scales[slot] * scales[slot];
    // Each pass has several products that do not wait for each other.
    constexpr int together = Blocks > 1 ? 2 : 1;
#pragma unroll
    for (int first = 0; first < Blocks; first += together) {
      float parts[2 * together][4] = {};
      for_each_part_product([&](bool left_is_low, bool right_is_low) {
        const Packed<unsigned, 4>& columns = right_is_low ? lows[slot] : highs[slot];
#pragma unroll
        for (int i = 0; i < 2 * together; ++i) {
          const Packed<unsigned, 4> rows = own[((slot * Blocks + first + i / 2) * 2 + int{left_is_low}) * warp_size];
          mma<Operand::half>(parts[i], rows.element, columns.element[i % 2 * 2], columns.element[i % 2 * 2 + 1]);
        }
      });
#pragma unroll
      for (int i = 0; i < 8 * together; ++i) {
        float& sum = sums[first + i / 8][i % 4 / 2].lane[i / 4 % 2 * 2 + i % 2];
        sum = fmaf(parts[i / 4][i % 4], scale, sum);
      }
    }
  };
#pragma unroll 1
  for (; depth > ahead; depth -= ahead) {
#pragma unroll
    for (int slot = 0; slot < ahead; ++slot) {
      take(slot);
      fetch(slot, slot + ahead);
    }
    coming += ahead * 2 * warp_size;
    coming_scales += ahead;
    own += ahead * Blocks * 2 * warp_size;
    own_scales += ahead;
  }
  if (depth == ahead) {
#pragma unroll
    for (int slot = 0; slot < ahead; ++slot) take(slot);
    return;
  }
#pragma unroll
  for (int slot = 0; slot < ahead - 1; ++slot) {
    if (slot < depth) take(slot);
  }
}

}  // namespace gsyn::cuda
