#pragma once

// What every product on the tensor cores is made of.

#include "cudakernels/threads.cuh"

namespace gsyn::cuda {

enum class Operand { half, bfloat16, tf32 };

/// A warp adds the product of 16 rows and 8 columns, over 32 bytes of terms, to a lane's four `sums`.
template <Operand Type>
__device__ inline void mma(float* sums, const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
#define GSYN_MMA(shape)                                                                            \
  asm("mma.sync.aligned." shape " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                 \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (Type == Operand::half) GSYN_MMA("m16n8k16.row.col.f32.f16.f16.f32");
  if constexpr (Type == Operand::bfloat16) GSYN_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  if constexpr (Type == Operand::tf32) GSYN_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
#undef GSYN_MMA
}

/// The three products of two split factors that matter, smallest first: calls multiply(left is low, right is low). The
/// tensor cores round towards zero, so the sums should start from 0, and then be added with proper rounding.
template <class Multiply>
__device__ inline void for_each_part_product(const Multiply& multiply) {
  multiply(true, false);
  multiply(false, true);
  multiply(false, false);
}

__device__ inline std::uint32_t to_tf32(float value) {
  std::uint32_t rounded;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(value));
  return rounded;
}

/// A float32 as two TF32 numbers. Its rounding is cheaper than `to_tf32`, and may leave a NaN in the low part alone.
struct Tf32Parts {
  std::uint32_t high;
  std::uint32_t low;

  __device__ static Tf32Parts of(float value) {
    const std::uint32_t high = (__float_as_uint(value) + 0x1000U) & 0xFFFFE000U;
    return {high, __float_as_uint(value - __uint_as_float(high))};
  }
};

}  // namespace gsyn::cuda
