#pragma once

// Sums one slice of a warpgroup's rows of spikes or counts on the tensor cores.

#include "cudakernels/tiles/weight_ring.cuh"

namespace gsyn::cuda {

/// A spike is a single bit of a float16 number, so that a mask alone makes it. The first of each four is this number,
/// and each next one is twice as large. Its weights are smaller to match.
inline constexpr float spike_value = 0x1p-16F;
/// A count fills four bits of a float16 number that are all linear, and as high as can be. 1 is then this number.
inline constexpr float count_value = 0x1p-17F;
/// The low part of a float16 weight is stored this much larger, which widens the range that the two parts hold.
inline constexpr float low_part_gain = 4096;
/// The tensor cores round towards zero, so a longer sum goes on outside them.
inline constexpr int accumulated_segments = 48;

/// One segment of a row's spikes.
struct SegmentBits {
  using Pending = RowBits::Pending;
  std::uint32_t word;

  __device__ static Pending load(const RowBits& bits, int row, int offset) { return bits.load(row, offset); }
  __device__ static SegmentBits of(const Pending& pending) { return {pending.word()}; }

  /// Inputs i and i + 4 of these eight, as two float16 numbers.
  __device__ std::uint32_t pair(int eight, int i) const {
    constexpr std::uint32_t two_spikes = 0x01000100;
    return __byte_perm(word, word >> 4U, 0x4400 + 0x1111 * eight) & two_spikes << i;
  }
};

/// The same of counts.
struct SegmentCounts {
  using Pending = uint4;
  std::uint32_t words[4];

  __device__ static Pending load(const RowBits& bits, int row, int offset) { return bits.load_counts(row, offset); }
  __device__ static SegmentCounts of(const Pending& pending) { return {{pending.x, pending.y, pending.z, pending.w}}; }

  __device__ std::uint32_t pair(int eight, int i) const {
    return (i < 2 ? words[eight] << (7 - 4 * i) : words[eight] >> (4 * i - 7)) & 0x07800780U;
  }
};

/// Reads a lane's rows, one segment for each lane of a quad, ahead of their use.
template <class Inputs>
class SegmentReader {
 public:
  __device__ SegmentReader(const RowBits& bits, const Slice& slice)
      : bits_(bits), own_(slice.segments + quad_lane()), count_(slice.count), offset_(own_->offset) {
    fetch(0);
  }

  /// Gives the inputs of the segments from `first` on, and fetches those that follow.
  __device__ void take(Inputs (&rows)[2], int first, bool is_last_step) {
    rows[0] = Inputs::of(pending_[0]);
    rows[1] = Inputs::of(pending_[1]);
    if (after(first) == 0 && !is_last_step) bits_.next_step();
    fetch(after(first));
    // Or else the compiler starts the loads just before their use.
    __syncwarp();
  }

 private:
  __device__ int after(int first) const { return first + quad_size == count_ ? 0 : first + quad_size; }

  __device__ void fetch(int first) {
    pending_[0] = Inputs::load(bits_, 0, offset_);
    pending_[1] = Inputs::load(bits_, 1, offset_);
    if (count_ > quad_size) offset_ = own_[after(first)].offset;
  }

  RowBits bits_;
  const Segment* own_;
  int count_;
  int offset_;  ///< of the segment that is fetched next
  typename Inputs::Pending pending_[2];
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

/// Multiplies a warpgroup's spikes or counts. `Segments` are those of the slice, or 0 where they are not a constant.
template <int Strips, int Segments, class Inputs, class Ring>
class PackedProduct {
 public:
  __device__ PackedProduct(const RowBits& bits, const Slice& slice, Ring& ring)
      : reader_(bits, slice), slice_(slice), ring_(ring) {}

  /// The sums are scaled.
  __device__ Sums<Strips> take_step(bool is_last) {
    is_last_step_ = is_last;
    if (!may_stream || Strips > 1 || slice_.count <= accumulated_segments) return sum(0, slice_.count);
    Sums<Strips> total{};
#pragma unroll 1
    for (int begin = 0; begin < slice_.count; begin += accumulated_segments)
      total += sum(begin, min(begin + accumulated_segments, slice_.count));
    return total;
  }

 private:
  static constexpr bool may_stream = std::is_same_v<Ring, WeightRing>;
  static constexpr int panels_per_eight = 2;

  __device__ Sums<Strips> sum(int begin, int end) {
    if (slice_.shape.eights == 4) {
      multiply<4>(begin, end);
    } else if (slice_.shape.eights == 2 || may_stream) {
      multiply<2>(begin, end);
    } else {
      multiply<1>(begin, end);
    }
    return sums_in<Strips>(accumulators_, 1 / low_part_gain);
  }

  template <int Eights>
  __device__ void multiply(int begin, int end) {
    constexpr int panels = (Eights > 2 ? 4 : 2) * panels_per_eight;
    const int streamed = may_stream ? min(max(begin, slice_.shape.resident), end) : end;
    const auto resident = [&](int first) {
      multiply_quad<Eights>(
          first, first > begin, [&] { return Panels(slice_.weights) + first / quad_size * panels; }, [] {});
    };
    // With just three turns unrolled, ptxas keeps a third set of spread inputs, and spills.
    if constexpr (Segments > 0 && Segments != 3 * quad_size && !may_stream && has_wgmma) {
#pragma unroll
      for (int first = 0; first < Segments; first += quad_size) resident(first);
    } else {
#pragma unroll 1
      for (int first = begin; first < streamed; first += quad_size) resident(first);
    }
    if constexpr (may_stream) {
#pragma unroll 1
      for (int first = streamed; first < end; first += quad_size) {
        multiply_quad<Eights>(
            first, first > begin, [&] { return ring_.acquire(); },
            [&] {
              if (first > streamed) ring_.release(first - quad_size, 1);
            });
      }
    }
    await_products(accumulators_);
    if constexpr (may_stream) {
      if (end > streamed) ring_.release(end - quad_size, 0);
    }
  }

  // Spreads the first `Eights` of four segments' inputs into float16 numbers in registers, so they never pass through
  // shared memory. The next ones are spread while the tensor cores work. Calls `after_earlier` once the products of
  // earlier segments are done.
  template <int Eights, class Acquire, class AfterEarlier>
  __device__ void multiply_quad(int first, bool continues, const Acquire& acquire, const AfterEarlier& after_earlier) {
    constexpr int at_once = Eights < 2 ? Eights : 2;
    constexpr int panels = at_once * panels_per_eight;
    Inputs rows[2];
    reader_.take(rows, first, is_last_step_);
    const Panels weights = acquire();
#pragma unroll
    for (int start = 0; start < Eights; start += at_once) {
      RowWords a[panels];
#pragma unroll
      for (int k = 0; k < 2 * at_once; ++k) {
#pragma unroll
        for (int i = 0; i < 4; ++i)
          a[k / 2 * panels_per_eight + i / 2][i % 2 * 2 + k % 2] = rows[k % 2].pair(start + k / 2, i);
      }
      start_products<Operand::half, panels>(accumulators_, a, weights + start * panels_per_eight,
                                            continues || start > 0);
      Eights > at_once ? await_earlier_products() : await_products(accumulators_);
      if (start == 0) after_earlier();
    }
  }

  SegmentReader<Inputs> reader_;
  const Slice& slice_;
  Ring& ring_;
  Accumulators accumulators_{};
  bool is_last_step_ = false;
};

}  // namespace gsyn::cuda
