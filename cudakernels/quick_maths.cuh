#pragma once

// Functions that are much cheaper in float than the library's, and nearly as accurate.

#include <cfloat>

namespace gsyn::cuda {

// The float versions are single instructions, and are within one unit of the last place.
__device__ inline double square_root(double x) { return sqrt(x); }
__device__ inline double reciprocal(double x) { return 1 / x; }
__device__ inline float square_root(float x) {
  asm("sqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}
__device__ inline float reciprocal(float x) {
  asm("rcp.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline double power_of(double base, double exponent) { return pow(base, exponent); }
__device__ __noinline__ inline float rare_power(float base, float exponent) { return powf(base, exponent); }

// A third of powf's instructions. The base's exponent is kept out of the approximate logarithm, so the error is
// about (2 + |exponent|) · 2^-23 at any size of the base.
__device__ inline float power_of(float base, float exponent) {
  const int octave = (__float_as_int(base) - 0x3F3504F3) & static_cast<int>(0xFF800000U);
  const float whole = static_cast<float>(octave) * 0x1p-23F;
  float logarithm;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(logarithm) : "f"(__int_as_float(__float_as_int(base) - octave)));
  const float rough = exponent * (whole + logarithm);
  if (!(base >= FLT_MIN && base <= FLT_MAX && fabsf(rough) < 120))
    return base == 0 && exponent > 0 ? 0 : rare_power(base, exponent);
  const float shifted = rough + 0x1.8p23F;
  float fraction;
  asm("ex2.approx.ftz.f32 %0, %1;"
      : "=f"(fraction)
      : "f"(fmaf(exponent, logarithm, fmaf(exponent, whole, 0x1.8p23F - shifted))));
  return __int_as_float(__float_as_int(fraction) + (__float_as_int(shifted) << 23));
}

}  // namespace gsyn::cuda
