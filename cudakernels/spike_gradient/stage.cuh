#pragma once

// One stage of a product of floats with a plane of bfloat16 parts: by wgmma on Hopper, and by mma.sync elsewhere.
//
// Both factors have a few terms of 128 lines. The lines of the floats are the result's rows, of which a warp has 16.
// Lane 4g + q gets column 8j + 2q + e of its warp's row 2g + r as `sums[4j + 2r + e]`.

#include "cudakernels/launch.cuh"
#include "cudakernels/mma.cuh"
#include "cudakernels/spike_gradient/planes.cuh"

namespace gsyn::cuda {

inline constexpr int stage_lines = 128;
/// Two teams multiply, and a third copies.
inline constexpr int team_threads = 128;
inline constexpr int stage_threads = 2 * team_threads;
/// Of one instruction.
inline constexpr int step_terms = 16;

using StageSums = float[stage_lines * stage_lines / stage_threads];

/// A stage's place in shared memory, which is a multiple of 1,024. Accesses of 16 bytes are swizzled within each 128,
/// the parts as wgmma wants them, and the floats so that a warp reads them without bank conflicts.
template <int Terms>
struct Stage {
  /// The bytes of one term: of all its floats, and of the parts of half its lines.
  static constexpr int float_row = stage_lines * 4;
  static constexpr int part_row = stage_lines;
  static constexpr int float_bytes = Terms * float_row;
  static constexpr int half_bytes = Terms * part_row;
  static constexpr int bytes = float_bytes + 2 * half_bytes;

  std::uint32_t address;

  __device__ std::uint32_t floats(int term, int four) const {
    return address + term * float_row + (four ^ (term & 6)) * 16;
  }
  __device__ std::uint32_t parts(int term, int eight) const {
    return address + float_bytes + eight / 8 * half_bytes + term * part_row + (eight % 8 ^ term % 8) * 16;
  }
};

/// A lane's share of half a stage's floats, in parts.
template <int Terms>
struct SplitFloats {
  static constexpr int steps = Terms / 2 / step_terms;

  std::uint32_t words[part_count][steps][4];

  __device__ void read(Stage<Terms> stage, int half) {
    const auto row = static_cast<int>(threadIdx.x / 4 * 2);
    const std::uint32_t first =
        stage.floats(lane_index() % 4 * 2, row / 4) + row % 4 * 4 + half * stage.float_bytes / 2;
#pragma unroll
    for (int k = 0; k < steps * 2; ++k) {
      float values[2][2];
#pragma unroll
      for (int e = 0; e < 2; ++e) {
        asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];"
                     : "=f"(values[0][e]), "=f"(values[1][e])
                     : "r"(first + (k * 8 + e) * stage.float_row));
      }
#pragma unroll
      for (int i = 0; i < part_count * 2; ++i)
        words[i / 2][k / 2][k % 2 * 2 + i % 2] = take_parts(values[i % 2][0], values[i % 2][1]);
    }
    // Keeps the compiler from putting this work off until its products start.
#pragma unroll
    for (int i = 0; i < part_count * steps * 4; ++i)
      asm volatile("" : "+r"(words[i / 4 / steps][i / 4 % steps][i % 4]));
  }
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

#define GSYN_FOUR(use, i) use(sums[i]), use(sums[i + 1]), use(sums[i + 2]), use(sums[i + 3])
#define GSYN_SIXTEEN(use, i) GSYN_FOUR(use, i), GSYN_FOUR(use, i + 4), GSYN_FOUR(use, i + 8), GSYN_FOUR(use, i + 12)
#define GSYN_SUMS(use) GSYN_SIXTEEN(use, 0), GSYN_SIXTEEN(use, 16), GSYN_SIXTEEN(use, 32), GSYN_SIXTEEN(use, 48)
#define GSYN_WGMMA(use, adds)                                                                                      \
  asm volatile(                                                                                                    \
      "wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16"                                                      \
      " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22," \
      " %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43,"  \
      " %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63},"      \
      " {%64, %65, %66, %67}, %68, " adds ", 1, 1, 1;"                                                             \
      : GSYN_SUMS(use)                                                                                             \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor))

/// Every thread of a team calls one of these first. The sums need more than a third of the registers.
__device__ inline void take_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 216;"); }
__device__ inline void give_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 72;"); }

template <int Terms>
__device__ void start_half(StageSums& sums, const SplitFloats<Terms>& floats, Stage<Terms> stage, int half) {
  // The 128-byte swizzle, the distance between eights of terms, and that between halves of the lines.
  constexpr std::uint64_t layout = 1ULL << 62U | 1024ULL / 16 << 32U | Stage<Terms>::half_bytes / 16 << 16U;
  constexpr int steps = SplitFloats<Terms>::steps;
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int i = 0; i < part_count * steps; ++i) {
    const std::uint32_t(&a)[4] = floats.words[part_count - 1 - i / steps][i % steps];
    const int first_term = (half * steps + i % steps) * step_terms;
    const std::uint64_t descriptor = layout | (stage.parts(0, 0) / 16 + first_term * stage.part_row / 16);
    if (half + i == 0) GSYN_WGMMA("=f", "0");
    if (half + i > 0) GSYN_WGMMA("+f", "1");
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Adds the products of `count` stages, which `source.take(i)` waits for and `source.release(i)` gives up. One half of
/// a stage is split while the other is multiplied. The tensor cores round towards zero, so each stage starts from 0
/// with its smallest parts, and is then added with proper rounding.
template <int Terms, class Source>
__device__ void add_stages(StageSums& totals, int count, const Source& source) {
  const auto take = [&source](int i) {
    const Stage<Terms> stage = source.take(i);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    return stage;
  };
  SplitFloats<Terms> floats[2];
  Stage<Terms> stage = take(0);
  floats[0].read(stage, 0);
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    StageSums sums;
    start_half(sums, floats[0], stage, 0);
    const Stage<Terms> next = take(min(i + 1, count - 1));
    floats[1].read(stage, 1);
    start_half(sums, floats[1], stage, 1);
    asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
    floats[0].read(stage = next, 0);
    // This returns at once, but ptxas would otherwise wait for the products before it splits.
    source.take(i);
    asm volatile("wgmma.wait_group.sync.aligned 0;" : GSYN_SUMS("+f")::"memory");
    source.release(i);
#pragma unroll
    for (int k = 0; k < stage_lines / 2; ++k) totals[k] += sums[k];
  }
}

#undef GSYN_WGMMA
#undef GSYN_SUMS
#undef GSYN_SIXTEEN
#undef GSYN_FOUR

#else

__device__ inline void take_registers() {}
__device__ inline void give_registers() {}

template <int Terms>
__device__ void add_half(StageSums& totals, Stage<Terms> stage, int half) {
  SplitFloats<Terms> floats;
  floats.read(stage, half);
#pragma unroll
  for (int j = 0; j < stage_lines / 8; j += 2) {
    constexpr int steps = SplitFloats<Terms>::steps;
    std::uint32_t b[steps][4];
    float sums[8] = {};
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(b[step][0]), "=r"(b[step][1]), "=r"(b[step][2]), "=r"(b[step][3])
                   : "r"(stage.parts((half * steps + step) * step_terms + lane_index() % 16, j + lane_index() / 16)));
    }
#pragma unroll
    for (int i = 0; i < part_count * steps * 2; ++i) {
      const int step = i / 2 % steps;
      mma<Operand::bfloat16>(&sums[i % 2 * 4], floats.words[part_count - 1 - i / 2 / steps][step], b[step][i % 2 * 2],
                             b[step][i % 2 * 2 + 1]);
    }
#pragma unroll
    for (int i = 0; i < 8; ++i) totals[4 * j + i] += sums[i];
  }
}

template <int Terms, class Source>
__device__ void add_stages(StageSums& totals, int count, const Source& source) {
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    const Stage<Terms> stage = source.take(i);
    add_half(totals, stage, 0);
    add_half(totals, stage, 1);
    source.release(i);
  }
}

#endif

}  // namespace gsyn::cuda
