#include "cudakernels/launch.cuh"
#include "cudakernels/training/pack_parts.cuh"

namespace gsyn::cuda::adjoint {
namespace {

// Where one of 16 terms or columns lies in a panel, so that a lane's four are neighbours in memory.
__device__ int place_in_panel(int i) { return i % 4 / 2 * 8 + i / 4 * 2 + i % 2; }

// A transpose has neighbouring columns side by side in memory, so a thread block takes those of a sector.
constexpr int block_columns = 8;
constexpr int pack_threads = 1024;
constexpr int column_threads = pack_threads / block_columns;

__global__ void __launch_bounds__(pack_threads)
    pack_kernel(const __grid_constant__ ImplicitGemm gemm, Shape shape, const float* weights, std::byte* packed) {
  __shared__ Index starts[most_taps][block_columns];
  __shared__ unsigned largest[block_columns];
  const int own = static_cast<int>(threadIdx.x) % block_columns;
  const int member = static_cast<int>(threadIdx.x) / block_columns;
  const int column = static_cast<int>(blockIdx.x) * block_columns + own;
  const int taps = static_cast<int>(gemm.depth()) / shape.features;
  const Index step = gemm.feature_step();
  if (member < taps) starts[member][own] = gemm.weight_place(0, column, Index{member} * shape.features);
  if (member == 0) largest[own] = 0;
  const auto weight = [&](int tap, int feature) {
    return feature < shape.features && starts[tap][own] >= 0 ? weights[starts[tap][own] + feature * step] : 0;
  };
  await_earlier_kernels();
  __syncthreads();
  float size = 0;
#pragma unroll 8
  for (int k = member; k < taps * shape.features; k += column_threads)
    size = fmaxf(size, fabsf(weight(k / shape.features, k % shape.features)));
  for (int distance = block_columns; distance < warp_size; distance *= 2)
    size = fmaxf(size, __shfl_xor_sync(whole_warp, size, distance));
  if (lane_index() < block_columns) atomicMax(&largest[own], __float_as_uint(size));
  __syncthreads();
  const HalfScale scale(__uint_as_float(largest[own]));
  if (member == 0) reinterpret_cast<float*>(packed + shape.panels_bytes())[column] = scale.inverse();

  const int strip = column / panel_columns;
  const int line = column % panel_columns / 16 * 16 + place_in_panel(column % 16);
  std::byte* first = packed + strip / shape.strips * shape.tile_bytes() +
                     strip % shape.strips * shape.parts * stage_panels * panel_bytes + line / 8 * 256 + line % 8 * 16;
#pragma unroll 4
  for (int term = 2 * member; term < shape.stages * stage_terms; term += 2 * column_threads) {
    const int stage = term / stage_terms;
    const int feature = stage / taps * stage_terms + term % stage_terms;
    const HalfParts parts = HalfParts::of(weight(stage % taps, feature) * scale.factor(),
                                          weight(stage % taps, feature + 1) * scale.factor());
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
  launch(stream, {grid_blocks(shape.padded_columns() / block_columns), pack_threads}, pack_kernel, gemm, shape, weights,
         packed);
}

}  // namespace gsyn::cuda::adjoint
