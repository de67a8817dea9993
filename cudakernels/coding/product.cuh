#pragma once

// A float32 matrix product on the float16 tensor cores: by wgmma on Hopper, and by mma.sync elsewhere. Each row of the
// weights, and the whole other factor, is scaled by a power of two and split into a high and a low part, and three of
// the four products are taken. That leaves an error of about 2^-22 in a term, or of 2^-39 of a factor's largest value.
//
// Lane 4g + q of a warpgroup's warp w gets row 16w + 2g + r and cell 8j + 2q + e as `sums[4j + 2r + e]`.

#include "cudakernels/coding/tiling.hpp"
#include "cudakernels/half_parts.cuh"
#include "cudakernels/lanes.cuh"
#include "cudakernels/mma.cuh"

namespace gsyn::cuda {

using Words = Packed<unsigned, 4>;

/// The weights of one step, as each warp's lanes hold them.
struct WeightStep {
  struct {
    Words high[warp_size];
    Words low[warp_size];
  } warps[4];
};

/// Products of equal length, one after another.
struct SplitWeights {
  WeightStep* steps;
  float* scales;  ///< [product, row]
};

__device__ inline int warpgroup_index() { return __shfl_sync(whole_warp, threadIdx.x / (4 * warp_size), 0); }
/// The first of a lane's two rows, and of its two cells in each row of cells.
__device__ inline int lane_row() { return static_cast<int>(threadIdx.x / 4 % warp_size * 2); }
__device__ inline int lane_cell() { return static_cast<int>(threadIdx.x % 4 * 2); }

/// The factor in shared memory. Along the terms its cores follow each other.
struct CellFactor {
  std::uint32_t address;
  int low_bytes;  ///< from the high parts to the low ones
  int row_bytes;  ///< from one row of cells to the next
  float scale;    ///< which undoes the split's
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

#define GSYN_8(d, i)                                                                                          \
  "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), \
      "+f"(d[i + 7])
#define GSYN_32(d, i) GSYN_8(d, i), GSYN_8(d, i + 8), GSYN_8(d, i + 16), GSYN_8(d, i + 24)
#define GSYN_TO_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define GSYN_TO_16 GSYN_TO_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define GSYN_TO_32 GSYN_TO_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define GSYN_TO_64                                                                   \
  GSYN_TO_32                                                                         \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define GSYN_WGMMA(cells, names, factors, flag, ...)                                                          \
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, " flag ", 0; wgmma.mma_async.sync.aligned.m64n" #cells   \
               "k16.f32.f16.f16 {" names "}, " factors ", adds, 1, 1, 0; }"                                   \
               : __VA_ARGS__                                                                                  \
               : "r"(a.element[0]), "r"(a.element[1]), "r"(a.element[2]), "r"(a.element[3]), "l"(descriptor), \
                 "r"(adds))

template <int Count>
__device__ inline void start_product(float (&d)[Count], const Words& a, std::uint32_t sixteenths, int row_bytes,
                                     int adds) {
  std::uint64_t descriptor;
  asm("mov.b64 %0, {%1, %2};" : "=l"(descriptor) : "r"(sixteenths + (core_bytes / 16 << 16U)), "r"(row_bytes / 16));
  if constexpr (Count == 8) GSYN_WGMMA(16, GSYN_TO_8, "{%8, %9, %10, %11}, %12", "%13", GSYN_8(d, 0));
  if constexpr (Count == 16) GSYN_WGMMA(32, GSYN_TO_16, "{%16, %17, %18, %19}, %20", "%21", GSYN_8(d, 0), GSYN_8(d, 8));
  if constexpr (Count == 32) GSYN_WGMMA(64, GSYN_TO_32, "{%32, %33, %34, %35}, %36", "%37", GSYN_32(d, 0));
  if constexpr (Count == 64)
    GSYN_WGMMA(128, GSYN_TO_64, "{%64, %65, %66, %67}, %68", "%69", GSYN_32(d, 0), GSYN_32(d, 32));
}

#undef GSYN_WGMMA
#undef GSYN_TO_64
#undef GSYN_TO_32
#undef GSYN_TO_16
#undef GSYN_TO_8
#undef GSYN_32
#undef GSYN_8

/// Makes this thread's part of a CellFactor visible to the tensor cores. A barrier must follow.
__device__ inline void publish_factor() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// The small products come first, since the tensor cores round towards zero.
template <int Steps, int Count, int Batch>
__device__ inline void multiply_batch(float (&sums)[Count], Words (&high)[Batch], Words (&low)[Batch],
                                      const CellFactor& cells, int first_step) {
  const std::uint32_t first = cells.address / 16 + first_step * (2 * core_bytes / 16);
#pragma unroll
  for (int i = 0; i < 4 * Steps; ++i)
    asm volatile("" : "+r"(high[i / 4].element[i % 4]), "+r"(low[i / 4].element[i % 4]));
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int i = 0; i < 3 * Steps; ++i) {
    const int step = i % Steps;
    start_product(sums, i < Steps ? low[step] : high[step],
                  first + (step * 2 * core_bytes + (i / Steps == 1 ? cells.low_bytes : 0)) / 16, cells.row_bytes,
                  i > 0);
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

#else

__device__ inline void publish_factor() {}

template <int Steps, int Count, int Batch>
__device__ inline void multiply_batch(float (&sums)[Count], Words (&high)[Batch], Words (&low)[Batch],
                                      const CellFactor& cells, int first_step) {
  const std::uint32_t own =
      cells.address + first_step * 2 * core_bytes + lane_index() % 16 * 16 + lane_index() / 16 * cells.low_bytes;
#pragma unroll
  for (float& sum : sums) sum = 0;
#pragma unroll
  for (int i = 0; i < Steps * Count / 4; ++i) {
    const int step = i / (Count / 4);
    const int row = i % (Count / 4);
    std::uint32_t b[4];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
                 : "r"(own + step * 2 * core_bytes + row * cells.row_bytes)
                 : "memory");
    for_each_part_product([&](bool weights_are_low, bool cells_are_low) {
      mma<Operand::half>(sums + 4 * row, (weights_are_low ? low : high)[step].element, b[2 * cells_are_low],
                         b[2 * cells_are_low + 1]);
    });
  }
}

#endif

/// A warpgroup's way through some products of `Steps` steps. A batch of their weights is always under way.
template <int Steps, int Batch>
class WeightStream {
 public:
  __device__ WeightStream(const SplitWeights& weights, int first_product)
      : coming_(&weights.steps[Index{first_product} * Steps].warps[threadIdx.x / warp_size % 4].high[lane_index()]),
        scales_(weights.scales + (first_product * product_rows + lane_row())) {
    fetch(0, false);
  }

  /// Adds the next product with `Cells` cells to `sums`.
  template <int Cells>
  __device__ void add_product(const CellFactor& cells, bool is_last, float* sums) {
    constexpr int batches = Steps / Batch;
    Lanes<2> scales = Lanes<2>::load(scales_);
    for (float& scale : scales.lane) scale *= cells.scale;
#pragma unroll(batches <= 8 ? batches : 2)
    for (int i = 0; i < batches; ++i) add_batch<Cells, Batch>(cells, i * Batch, is_last, scales, sums);
    if constexpr (Steps % Batch > 0) add_batch<Cells, Steps % Batch>(cells, batches * Batch, is_last, scales, sums);
    coming_ += Steps * step_words;
    scales_ += product_rows;
  }

 private:
  static constexpr int step_words = sizeof(WeightStep) / sizeof(Words);

  __device__ void fetch(int first_step, bool is_last) {
    const Words* const words = kept(coming_) + first_step * step_words;
#pragma unroll
    for (int i = 0; i < Batch; ++i) {
      if (is_last && first_step + i >= Steps) continue;
      high_[i] = words[i * step_words];
      low_[i] = words[i * step_words + warp_size];
    }
  }

  template <int Cells, int Length>
  __device__ void add_batch(const CellFactor& cells, int first_step, bool is_last, const Lanes<2>& scales,
                            float* sums) {
    Words high[Batch];
    Words low[Batch];
#pragma unroll
    for (int i = 0; i < Length; ++i) {
      high[i] = high_[i];
      low[i] = low_[i];
    }
    fetch(first_step + Length, is_last);
    float batch[Cells / 2];
    multiply_batch<Length>(batch, high, low, cells, first_step);
#pragma unroll
    for (int i = 0; i < Cells / 2; ++i) sums[i] = fmaf(batch[i], scales.lane[i / 2 % 2], sums[i]);
  }

  const Words* coming_;
  const float* scales_;
  Words high_[Batch];
  Words low_[Batch];
};

}  // namespace gsyn::cuda
