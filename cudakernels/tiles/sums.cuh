#pragma once

// The three ways to sum one slice of a lane's two rows: spikes or real activity on the tensor cores, and events.

#include "cudakernels/tiles/census.cuh"
#include "cudakernels/tiles/tensor_core.cuh"

namespace gsyn::cuda {

/// A spike enters the tensor cores as this float16 number, which has a single bit set.
inline constexpr float spike_value = 2;
/// The low part of a float16 weight is stored this much larger, so that it has the high part's range.
inline constexpr float low_part_gain = 2048;

/// The slice that a thread block has in shared memory.
struct Slice {
  const Segment* segments;
  int count;
  int width;              ///< that each segment takes up in the weights
  std::uint32_t weights;  ///< a shared address
};

/// Reads the words of a lane's rows, one segment for each lane of a quad, ahead of their use.
class WordReader {
 public:
  __device__ WordReader(const GatherInput& input, const Index (&first)[2], const Slice& slice, int steps)
      : slice_(slice), words_per_frame_(input.bit_frame >> 5), steps_left_(steps) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      base_[r] = input.bits + (first[r] >> 5);
      shift_[r] = static_cast<unsigned>(first[r] & 31);
    }
    fetch(0);
  }

  /// Gives the words of the segments from `first` on. Calls must go through each step's segments in order. Bits past
  /// the end of the returned segment are not cleared.
  __device__ Segment take(int first, std::uint32_t (&words)[2]) {
    const Segment taken = segment_;
#pragma unroll
    for (int r = 0; r < 2; ++r) words[r] = __funnelshift_r(low_[r], high_[r], shift_[r] + taken.offset);
    int next = first + quad_size;
    if (next == slice_.count) {
      next = 0;
      // After the last step it reads the same frame again, which is cheaper than a branch.
      const Index onward = --steps_left_ > 0 ? words_per_frame_ : 0;
      base_[0] += onward;
      base_[1] += onward;
    }
    fetch(next);
    return taken;
  }

 private:
  __device__ void fetch(int first) {
    segment_ = slice_.segments[first + quad_lane()];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const unsigned bit = shift_[r] + segment_.offset;
      const std::uint32_t* word = base_[r] + (bit >> 5U);
      low_[r] = __ldg(word);
      high_[r] = (bit & 31U) + segment_.length > 32 ? __ldg(word + 1) : 0;
    }
  }

  const Slice& slice_;
  Index words_per_frame_;
  int steps_left_;
  const std::uint32_t* base_[2];
  unsigned shift_[2];
  Segment segment_;
  std::uint32_t low_[2];
  std::uint32_t high_[2];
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

/// Spreads bits into float16 numbers in registers, so spikes never pass through shared memory. The sums are scaled.
template <int Strips>
__device__ inline Sums<Strips> multiply_spikes(WordReader& reader, const Slice& slice, Accumulators& accumulators) {
  constexpr int panels = 4;
  constexpr std::uint32_t two_spikes = 0x40004000;
  std::uint32_t weights = slice.weights;
  for (int first = 0; first < slice.count; first += quad_size) {
    std::uint32_t words[2];
    reader.take(first, words);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (half == 1 && slice.width < Segment::longest) break;
      RowWords a[panels];
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        const std::uint32_t bytes = __byte_perm(words[r], 0, half == 0 ? 0x4140 : 0x4342);
#pragma unroll
        for (int bit = 0; bit < 8; ++bit) a[bit / 2][bit % 2 * 2 + r] = bytes << (14 - bit) & two_spikes;
      }
      multiply<Operand::half, panels>(accumulators, a, weights, first > 0 || half > 0);
      weights += panels * panel_bytes;
    }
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
        const auto one = [&](int i) { return first + i < segment.length ? __ldg(from + i) : 0.0F; };
        if (wide) {
          of[half][r] = first < segment.length ? __ldg(reinterpret_cast<const float4*>(from)) : float4{};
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
  std::uint32_t weights = slice.weights;
  SegmentValues next(rows, slice.segments[0], wide);
  for (int i = 0; i < slice.count && slice.segments[i].length > 0; ++i) {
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
      multiply<Operand::tf32, panels>(accumulators, a, weights, half > 0);
      weights += panels * panel_bytes;
    }
    // The tensor cores round towards zero, which would add up over a long sum.
    const Sums<Strips> sums = sums_in<Strips>(accumulators, 1);
#pragma unroll
    for (int k = 0; k < Strips * 2; ++k) total.of[k / 2][k % 2] += sums.of[k / 2][k % 2];
  }
  return total;
}

/// A tile's float32 weights. One strip of them is in shared memory; two would not fit.
struct EventWeights {
  const std::byte* first;
  Index strip_bytes;

  template <int Strips>
  __device__ float4 load(const Slice& slice, int strip, std::uint32_t offset) const {
    if constexpr (Strips == 2) return __ldg(reinterpret_cast<const float4*>(first + strip * strip_bytes + offset));
    return *static_cast<const float4*>(__cvta_shared_to_generic(slice.weights + offset));
  }
};

/// Each quad adds the weights of its row's active inputs, in their order. `rows` is read for real activity only.
template <int Strips, bool Real>
__device__ inline Sums<Strips> add_events(WordReader& reader, const float* const (&rows)[2], const Slice& slice,
                                          const EventWeights& weights) {
  constexpr int row_bytes = strip_columns * sizeof(float);
  const int quad_start = lane_index() - quad_lane();
  // Neighbouring quads read their halves in opposite orders, and so from different banks.
  const bool swapped = lane_index() / quad_size % 2 == 1;
  const std::uint32_t own = quad_lane() * sizeof(Octet) + (swapped ? sizeof(float4) : 0);
  Sums<Strips> sums{};
  for (int first = 0; first < slice.count; first += quad_size) {
    std::uint32_t words[2];
    const Segment segment = reader.take(first, words);
    const std::uint32_t segment_start = (first + quad_lane()) * slice.width * row_bytes;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      std::uint32_t word = words[r] & segment.mask();
      for (unsigned lanes; (lanes = __ballot_sync(whole_warp, word != 0)) != 0;) {
        const unsigned in_quad = lanes >> quad_start & 0xFU;
        const int leader = 31 - __clz(static_cast<int>(in_quad));
        const int bit = 31 - __clz(static_cast<int>(word));
        float value = 1;
        if (leader == quad_lane()) {
          word ^= 1U << bit;
          if constexpr (Real) value = __ldg(rows[r] + segment.offset + bit);
        }
        const std::uint32_t start = __shfl_sync(whole_warp, segment_start + bit * row_bytes, leader, quad_size) + own;
        if constexpr (Real) value = __shfl_sync(whole_warp, value, leader, quad_size);
        if (in_quad == 0) continue;
#pragma unroll
        for (int s = 0; s < Strips; ++s) {
          Octet weight;
          weight.set_half(0, weights.load<Strips>(slice, s, start));
          weight.set_half(4, weights.load<Strips>(slice, s, start ^ sizeof(float4)));
#pragma unroll
          for (int i = 0; i < lane_columns; ++i)
            sums.of[s][r].value[i] = fmaf(value, weight.value[i], sums.of[s][r].value[i]);
        }
      }
    }
  }
  Sums<Strips> ordered;
#pragma unroll
  for (int k = 0; k < Strips * 2 * lane_columns; ++k) {
    const Octet& octet = sums.of[k / 16][k / 8 % 2];
    ordered.of[k / 16][k / 8 % 2].value[k % 8] = swapped ? octet.value[k % 8 ^ 4] : octet.value[k % 8];
  }
  return ordered;
}

}  // namespace gsyn::cuda
