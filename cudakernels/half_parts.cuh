#pragma once

// Floats as a high and a low float16 part, after a scaling by a power of two. Together the parts hold 22 bits of each
// value down to 2^-17 of the largest, and smaller values to within 2^-40 of the largest.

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
    HalfParts parts;
    float leading[2];
    asm("{ .reg .f16 a, b; cvt.rn.f16x2.f32 %0, %4, %3; mov.b32 {a, b}, %0; cvt.f32.f16 %1, a; cvt.f32.f16 %2, b; }"
        : "=r"(parts.high), "=f"(leading[0]), "=f"(leading[1])
        : "f"(first), "f"(second));
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(parts.low) : "f"(first - leading[0]), "f"(second - leading[1]));
    return parts;
  }
};

}  // namespace gsyn::cuda
