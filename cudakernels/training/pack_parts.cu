#include <cub/block/block_reduce.cuh>

#include "cudakernels/launch.cuh"
#include "cudakernels/training/pack_parts.cuh"

namespace gsyn::cuda::adjoint {
namespace {

// Where one of 16 terms or columns lies in a panel, so that a lane's four are neighbours in memory.
__device__ int place_in_panel(int i) { return i % 4 / 2 * 8 + i / 4 * 2 + i % 2; }

// A thread block has one column.
__global__ void __launch_bounds__(block_threads)
    pack_kernel(const __grid_constant__ ImplicitGemm gemm, Shape shape, const float* weights, std::byte* packed) {
  using Reduce = cub::BlockReduce<float, block_threads>;
  __shared__ Reduce::TempStorage storage;
  __shared__ float largest;
  const auto column = static_cast<int>(blockIdx.x);
  const int taps = static_cast<int>(gemm.depth()) / shape.features;
  await_earlier_kernels();
  float own = 0;
  for (Index k = threadIdx.x; k < gemm.depth(); k += block_threads)
    own = fmaxf(own, fabsf(gemm.weight(weights, 0, column, k)));
  own = Reduce(storage).Reduce(own, [](float a, float b) { return fmaxf(a, b); });
  if (threadIdx.x == 0) largest = own;
  __syncthreads();
  const HalfScale scale(largest);
  if (threadIdx.x == 0) reinterpret_cast<float*>(packed + shape.panels_bytes())[column] = scale.inverse();

  const int strip = column / panel_columns;
  const int line = column % panel_columns / 16 * 16 + place_in_panel(column % 16);
  std::byte* first = packed + strip / shape.strips * shape.tile_bytes() +
                     strip % shape.strips * shape.parts * stage_panels * panel_bytes + line / 8 * 256 + line % 8 * 16;
  for (int term = 2 * static_cast<int>(threadIdx.x); term < shape.stages * stage_terms; term += 2 * block_threads) {
    const int stage = term / stage_terms;
    const int feature = stage / taps * stage_terms + term % stage_terms;
    const auto weight = [&](int f) {
      return f < shape.features ? gemm.weight(weights, 0, column, Index{stage % taps} * shape.features + f) : 0;
    };
    const HalfParts parts = HalfParts::of(weight(feature) * scale.factor(), weight(feature + 1) * scale.factor());
    const int place = place_in_panel(term % panel_terms);
    std::byte* word = first + Index{stage} * shape.stage_bytes() + term % stage_terms / panel_terms * panel_bytes +
                      place / 8 * 128 + place % 8 * 2;
    if (shape.parts > 1) *reinterpret_cast<std::uint32_t*>(word) = parts.low;
    *reinterpret_cast<std::uint32_t*>(word + (shape.parts - 1) * stage_panels * panel_bytes) = parts.high;
  }
}

}  // namespace

void pack_parts(cudaStream_t stream, const ImplicitGemm& gemm, const Shape& shape, const float* weights,
                std::byte* packed) {
  launch(stream, {grid_blocks(shape.padded_columns())}, pack_kernel, gemm, shape, weights, packed);
}

}  // namespace gsyn::cuda::adjoint
