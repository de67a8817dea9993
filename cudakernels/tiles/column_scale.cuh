#pragma once

// The power of two that brings a column of weights into the range of float16 parts.

#include <cub/block/block_reduce.cuh>

#include "cudakernels/tiles/tensor_sums.cuh"

namespace gsyn::cuda {

/// Of a column's weights that are not zero.
struct WeightSizes {
  float smallest = INFINITY;
  float second_smallest = INFINITY;
  float largest = 0;

  __device__ WeightSizes operator+(const WeightSizes& other) const {
    return {fminf(smallest, other.smallest),
            fminf(fmaxf(smallest, other.smallest), fminf(second_smallest, other.second_smallest)),
            fmaxf(largest, other.largest)};
  }

  /// After scaling, two parts hold 20 bits or more of every weight down to 2^-14, and one part holds 11 down to 2^-11.
  /// Among millions of random weights a few lie below that by chance, so one in each column may lose six bits.
  __device__ bool are_held(int scaling, bool has_low_part) const {
    const float limit = has_low_part ? 0x1p-14F : 0x1p-11F;
    return ldexpf(second_smallest, scaling) >= limit && ldexpf(smallest, scaling + 6) >= limit;
  }
};

struct ColumnScale {
  float unscale;  ///< undoes the scaling, and the value of a spike
  bool is_too_wide;

  /// Scales the largest of weight(0) to weight(depth - 1) to just below 2^15. Every thread of a block must call it, and
  /// the first gets the result.
  template <class Weight>
  __device__ static ColumnScale of(Index depth, bool has_low_part, const Weight& weight) {
    constexpr int largest_exponent = 15;
    constexpr int most_scaling = 140;
    WeightSizes sizes;
#pragma unroll 4
    for (Index k = threadIdx.x; k < depth; k += block_threads) {
      const float size = fabsf(weight(k));
      if (size > 0) sizes = sizes + WeightSizes{size, INFINITY, size};
    }
    using Reduce = cub::BlockReduce<WeightSizes, block_threads>;
    __shared__ Reduce::TempStorage storage;
    sizes = Reduce(storage).Sum(sizes);
    int exponent = 0;
    frexpf(sizes.largest, &exponent);
    const int scaling = min(largest_exponent - exponent, most_scaling);
    const float unscale = ldexpf(1 / spike_value, -scaling);
    return {unscale, isinf(unscale) || !sizes.are_held(scaling, has_low_part)};
  }
};

}  // namespace gsyn::cuda
