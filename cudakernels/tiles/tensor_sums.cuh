#pragma once

// Sums one slice of a team's rows on the tensor cores.

#include "cudakernels/tiles/slice.cuh"
#include "cudakernels/tiles/tensor_core.cuh"

namespace gsyn::cuda {

/// A spike is a single bit of a float16 number, so that a mask alone makes it. The first of each four is this number,
/// and each next one is twice as large. Its weights are smaller to match.
inline constexpr float spike_value = 0x1p-16F;
/// The low part of a float16 weight is stored this much larger, which widens the range that the two parts hold.
inline constexpr float low_part_gain = 4096;

/// Reads the words of a lane's rows, one segment for each lane of a quad, ahead of their use.
class WordReader {
 public:
  __device__ WordReader(const RowBits& bits, const Slice& slice) : bits_(bits), own_(slice.segments + quad_lane()) {
    fetch(0);
  }

  /// Gives the words that were fetched last, and fetches those of the segments from `next` on.
  __device__ void take(std::uint32_t (&words)[2], int next, bool on_next_step) {
    words[0] = pending_[0].word();
    words[1] = pending_[1].word();
    if (on_next_step) bits_.next_step();
    fetch(next);
  }

 private:
  __device__ void fetch(int first) {
    const int offset = own_[first].offset;
    pending_[0] = bits_.load(0, offset);
    pending_[1] = bits_.load(1, offset);
  }

  RowBits bits_;
  const Segment* own_;
  RowBits::Pending pending_[2];
};

/// The accumulator that holds column `i` of a lane's eight. Packing orders the columns to match.
__device__ constexpr int accumulator_of(int half, int row, int i) { return 16 * half + i / 2 * 4 + 2 * row + i % 2; }

/// With one strip, the two halves of the accumulators are the weights' high and low parts.
template <int Strips>
__device__ inline Sums<Strips> sums_in(const Accumulators& accumulators, float low_part_factor) {
  Sums<Strips> sums;
#pragma unroll
  for (int r = 0; r < 2; ++r) {
#pragma unroll
    for (int i = 0; i < lane_columns; ++i) {
      const float first = accumulators[accumulator_of(0, r, i)];
      const float second = accumulators[accumulator_of(1, r, i)];
      sums.of[0][r].value[i] = Strips == 1 ? fmaf(second, low_part_factor, first) : first;
      if constexpr (Strips == 2) sums.of[1][r].value[i] = second;
    }
  }
  return sums;
}

/// Spreads the first `Bytes` of each word into float16 numbers in registers, so spikes never pass through shared
/// memory. The next ones are spread while the tensor cores work.
template <int Bytes>
__device__ inline void multiply_bytes(WordReader& reader, const Slice& slice, bool is_last_step,
                                      Accumulators& accumulators) {
  constexpr int at_once = Bytes < 2 ? Bytes : 2;
  constexpr int panels_per_byte = 2;
  constexpr int panels = at_once * panels_per_byte;
  constexpr std::uint32_t two_spikes = 0x01000100;
  Panels weights(slice.weights);
#pragma unroll 1
  for (int first = 0; first < slice.count; first += quad_size) {
    std::uint32_t words[2];
    const bool wraps = first + quad_size == slice.count;
    reader.take(words, wraps ? 0 : first + quad_size, wraps && !is_last_step);
#pragma unroll
    for (int start = 0; start < Bytes; start += at_once) {
      RowWords a[panels];
#pragma unroll
      for (int k = 0; k < 2 * at_once; ++k) {
        const int r = k % 2;
        // The byte's low half goes to the lower number of each pair, and its high half to the upper.
        const std::uint32_t halves = __byte_perm(words[r], words[r] >> 4U, 0x4400 + 0x1111 * (start + k / 2));
#pragma unroll
        for (int bit = 0; bit < 4; ++bit)
          a[k / 2 * panels_per_byte + bit / 2][bit % 2 * 2 + r] = halves & two_spikes << bit;
      }
      start_products<Operand::half, panels>(accumulators, a, weights + start * panels_per_byte, first > 0 || start > 0);
      if constexpr (Bytes > at_once) await_earlier_products();
    }
    if constexpr (Bytes == at_once) await_products(accumulators);
    weights = weights + (Bytes > 2 ? 4 : 2) * panels_per_byte;
  }
  if constexpr (Bytes > at_once) await_products(accumulators);
}

/// The sums are scaled.
template <int Strips>
__device__ inline Sums<Strips> multiply_spikes(WordReader& reader, const Slice& slice, bool is_last_step,
                                               Accumulators& accumulators) {
  if (slice.longest > 16) {
    multiply_bytes<4>(reader, slice, is_last_step, accumulators);
  } else if (slice.longest > 8) {
    multiply_bytes<2>(reader, slice, is_last_step, accumulators);
  } else {
    multiply_bytes<1>(reader, slice, is_last_step, accumulators);
  }
  return sums_in<Strips>(accumulators, 1 / low_part_gain);
}

/// A lane's share of one segment of real activity.
struct SegmentValues {
  float4 of[2][2];  ///< [half, row]

  __device__ SegmentValues(const float* const (&rows)[2], const Segment& segment, bool wide) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int first = half * Segment::longest / 2 + quad_lane() * 4;
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        const float* from = rows[r] + segment.offset + first;
        const auto one = [&](int i) { return (segment.mask >> (first + i) & 1U) != 0 ? __ldg(from + i) : 0.0F; };
        if (wide) {
          of[half][r] = (segment.mask >> first & 1U) != 0 ? __ldg(reinterpret_cast<const float4*>(from)) : float4{};
        } else {
          of[half][r] = {one(0), one(1), one(2), one(3)};
        }
      }
    }
  }
};

/// Splits the activity too, into TF32 parts, which have the whole range of float32.
template <int Strips>
__device__ inline Sums<Strips> multiply_reals(const float* const (&rows)[2], bool wide, const Slice& slice,
                                              Accumulators& accumulators) {
  constexpr int panels = 2;
  constexpr int parts = Strips == 1 ? 2 : 1;
  Sums<Strips> total{};
  Panels weights(slice.weights);
  SegmentValues next(rows, slice.segments[0], wide);
  for (int i = 0; i < slice.count && slice.segments[i].mask != 0; ++i) {
    const SegmentValues values = next;
    if (i + 1 < slice.count) next = SegmentValues(rows, slice.segments[i + 1], wide);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (half == 1 && slice.width < Segment::longest) break;
      RowWords a[parts * panels];
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        const float4& four = values.of[half][r];
        const float each[]{four.x, four.y, four.z, four.w};
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const std::uint32_t high = to_tf32(each[j]);
          a[j / 2][j % 2 * 2 + r] = __float_as_uint(each[j] - __uint_as_float(high));
          a[(parts - 1) * panels + j / 2][j % 2 * 2 + r] = high;
        }
      }
      start_products<Operand::tf32, panels>(accumulators, a, weights, half > 0);
      await_products(accumulators);
      weights = weights + panels;
    }
    // The tensor cores round towards zero, which would add up over a long sum.
    const Sums<Strips> sums = sums_in<Strips>(accumulators, 1);
#pragma unroll
    for (int k = 0; k < Strips * 2; ++k) total.of[k / 2][k % 2] += sums.of[k / 2][k % 2];
  }
  return total;
}

}  // namespace gsyn::cuda
