#pragma once

// One warpgroup's product of 64 rows with a few panels of weights: by wgmma on Hopper, and by mma.sync elsewhere.
//
// A panel is eight blocks of 8 columns. Each block has two halves of the inputs, and each half 16 bytes a column.
// Lane 4g + q gives word q of half h of its row g + 8r as `a[2h + r]`, and gets column 8j + 2q + e of that row as
// `sums[4j + 2r + e]`.

#include <cstdint>

#include "cudakernels/mma.cuh"
#include "cudakernels/tiles/tiling.hpp"

namespace gsyn::cuda {

inline constexpr int accumulator_count = 32;
using Accumulators = float[accumulator_count];
using RowWords = std::uint32_t[4];

/// A place among the panels in shared memory.
struct Panels {
  std::uint32_t sixteenths;  ///< of the address

  __device__ explicit Panels(std::uint32_t address) : sixteenths(address / 16) {}
  __device__ Panels operator+(int count) const {
    Panels later = *this;
    later.sixteenths += count * (panel_bytes / 16);
    return later;
  }
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

inline constexpr bool has_wgmma = true;

#define GSYN_EIGHT(d, i)                                                                                      \
  "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), \
      "+f"(d[i + 7])
#define GSYN_ACCUMULATORS(d) GSYN_EIGHT(d, 0), GSYN_EIGHT(d, 8), GSYN_EIGHT(d, 16), GSYN_EIGHT(d, 24)
#define GSYN_WGMMA(shape, modifiers)                                                                    \
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %37, 0; wgmma.mma_async.sync.aligned." shape       \
               " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18," \
               " %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31},"                     \
               " {%32, %33, %34, %35}, %36, adds, " modifiers "; }"                                     \
               : GSYN_ACCUMULATORS(sums)                                                                \
               : "r"(a[i][0]), "r"(a[i][1]), "r"(a[i][2]), "r"(a[i][3]), "l"(descriptor), "r"(adds))

/// Makes this thread's writes to shared memory visible to the tensor cores. A barrier must follow.
__device__ inline void publish_panels() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// Starts to multiply a[i] with panel i % PanelCount. The sums start at zero unless it
/// `continues`.
template <Operand Type, int PanelCount, int Count>
__device__ inline void start_products(Accumulators& sums, RowWords (&a)[Count], Panels panels, bool continues) {
  // In units of 16 bytes: the distance between halves, and between blocks of columns.
  constexpr std::uint32_t half_stride = 8;
  constexpr std::uint32_t block_stride = 16;
#pragma unroll
  for (int i = 0; i < Count; ++i) asm volatile("" : "+r"(a[i][0]), "+r"(a[i][1]), "+r"(a[i][2]), "+r"(a[i][3]));
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    std::uint64_t descriptor;
    asm("mov.b64 %0, {%1, %2};"
        : "=l"(descriptor)
        : "r"((panels + i % PanelCount).sixteenths + (half_stride << 16U)), "n"(block_stride));
    const int adds = continues || i > 0;
    if constexpr (Type == Operand::half) GSYN_WGMMA("m64n64k16.f32.f16.f16", "1, 1, 0");
    if constexpr (Type == Operand::tf32) GSYN_WGMMA("m64n64k8.f32.tf32.tf32", "1, 1");
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits until the `a` of every start but the latest may change.
__device__ inline void await_earlier_products() { asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory"); }

__device__ inline void await_products(Accumulators& sums) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" : GSYN_ACCUMULATORS(sums)::"memory");
}

#undef GSYN_WGMMA
#undef GSYN_ACCUMULATORS
#undef GSYN_EIGHT

#else

inline constexpr bool has_wgmma = false;

__device__ inline void publish_panels() {}
__device__ inline void await_earlier_products() {}
__device__ inline void await_products(Accumulators& /*sums*/) {}

template <Operand Type, int PanelCount, int Count>
__device__ inline void start_products(Accumulators& sums, RowWords (&a)[Count], Panels panels, bool continues) {
  if (!continues) {
#pragma unroll
    for (float& sum : sums) sum = 0;
  }
  const std::uint32_t own = (panels.sixteenths + threadIdx.x % warp_size) * 16;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    std::uint32_t b[4];
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      if (j % 2 == 0) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
                     : "r"(own + i % PanelCount * panel_bytes + j * (panel_bytes / 8))
                     : "memory");
      }
      mma<Type>(sums + 4 * j, a[i], b[j % 2 * 2], b[j % 2 * 2 + 1]);
    }
  }
}

#endif

}  // namespace gsyn::cuda
