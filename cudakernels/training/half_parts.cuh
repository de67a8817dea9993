#pragma once

// Floats as a high and a low float16 part, after a scaling by a power of two. Together the parts hold 22 bits of each
// value down to 2^-17 of the largest, and smaller values to within 2^-40 of the largest.

#include <cuda_fp16.h>

#include <cstdint>

namespace gsyn::cuda {

/// Brings the largest of some values to just below 2^15.
class HalfScale {
 public:
  __device__ explicit HalfScale(float largest) { exponent_ = max(__float_as_uint(largest) & 0x7F800000U, 15U << 23U); }

  __device__ float factor() const { return __uint_as_float((268U << 23U) - exponent_); }
  __device__ float inverse() const { return __uint_as_float(exponent_ - (14U << 23U)); }

 private:
  std::uint32_t exponent_;
};

/// Of two scaled values.
struct HalfParts {
  std::uint32_t high;
  std::uint32_t low;

  __device__ static HalfParts of(float first, float second) {
    const __half2 leading = __floats2half2_rn(first, second);
    const __half2 rest = __floats2half2_rn(first - __low2float(leading), second - __high2float(leading));
    return {reinterpret_cast<const std::uint32_t&>(leading), reinterpret_cast<const std::uint32_t&>(rest)};
  }
};

}  // namespace gsyn::cuda
