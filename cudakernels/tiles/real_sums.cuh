#pragma once

// Sums one slice of a warpgroup's rows of real values on the tensor cores. The activity is split too, into TF32 parts,
// which have the whole range of float32.

#include "cudakernels/tiles/tensor_sums.cuh"

namespace gsyn::cuda {

/// A turn takes four panels of eight inputs: one long segment, or several short ones. Its values are loaded during the
/// turn before, also from one step to the next.
template <int Strips>
class RealProduct {
 public:
  /// With `wide`, each four values are aligned, and all exist or none.
  __device__ RealProduct(const float* const (&rows)[2], Index frame, bool wide, const Slice& slice)
      : rows_{rows[0], rows[1]}, frame_(frame), wide_(wide), slice_(slice) {
    load(0);
  }

  __device__ Sums<Strips> take_step(bool is_last) {
    const int together = panels / slice_.shape.eights;
    Accumulators accumulators{};
    Sums<Strips> total{};
    Panels weights(slice_.weights);
    int first = 0;
#pragma unroll 1
    do {
      RowWords a[parts * panels];
#pragma unroll
      for (int k = 0; k < 4 * panels; ++k) {
        const float value = values_[k / 4][k % 4];
        const Tf32Parts split = Tf32Parts::of(value);
        a[k / 4][k % 4] = split.low;
        a[(parts - 1) * panels + k / 4][k % 4] = parts == 1 ? to_tf32(value) : split.high;
      }
      start_products<Operand::tf32, panels>(accumulators, a, weights, false);
      weights = weights + together * slice_.shape.width / 8;
      first += together;
      if (first >= slice_.count || slice_.segments[first].mask == 0) first = 0;
      if (first == 0) {
        rows_[0] += frame_;
        rows_[1] += frame_;
      }
      if (first > 0 || !is_last) load(first);
      await_products(accumulators);
      // The tensor cores round towards zero, which would add up over a long sum.
      total += sums_in<Strips>(accumulators, 1);
    } while (first > 0);
    return total;
  }

 private:
  static constexpr int panels = 4;
  static constexpr int parts = Strips == 1 ? 2 : 1;

  /// Some of a segment's inputs in one row.
  struct Inputs {
    const float* first;
    std::uint32_t mask;

    __device__ float operator[](int i) const { return (mask >> i & 1U) != 0 ? __ldg(first + i) : 0.0F; }
  };

  __device__ Inputs inputs(int segment, int row, int first) const {
    const Segment own = slice_.segments[segment];
    return {kept(rows_[row] + (own.offset + first)), own.mask >> first};
  }

  // Packing orders the weights to match.
  __device__ void load(int first) {
    if (slice_.shape.eights == 1) {
#pragma unroll
      for (int k = 0; k < 2 * panels; ++k) {
        const Inputs own = inputs(first + k / 2, k % 2, quad_lane());
        values_[k / 2][k % 2] = own[0];
        values_[k / 2][k % 2 + 2] = own[quad_size];
      }
      return;
    }
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      const int sixteen = k / 2;
      const int r = k % 2;
      const bool is_long = slice_.shape.eights > 2;
      const Inputs own = inputs(first + (is_long ? 0 : sixteen), r, (is_long ? sixteen * 16 : 0) + quad_lane() * 4);
      float4 four{};
      if (!wide_) {
        four = {own[0], own[1], own[2], own[3]};
      } else if ((own.mask & 1U) != 0) {
        four = __ldg(reinterpret_cast<const float4*>(own.first));
      }
      const float each[]{four.x, four.y, four.z, four.w};
#pragma unroll
      for (int j = 0; j < 4; ++j) values_[2 * sixteen + j / 2][j % 2 * 2 + r] = each[j];
    }
  }

  const float* rows_[2];
  Index frame_;
  bool wide_;
  const Slice& slice_;
  float values_[panels][4];  ///< in the order of RowWords
};

}  // namespace gsyn::cuda
