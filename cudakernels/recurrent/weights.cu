#include <cuda_fp16.h>

#include "cudakernels/launch.cuh"
#include "cudakernels/recurrent/weights.hpp"
#include "cudakernels/tiles/column_scale.cuh"

namespace gsyn::cuda::recurrent {
namespace {

Index tiles_of(const Placement& placement) { return Index{placement.columns} * placement.tiling.tiles; }

Index chunks_offset(const Placement& placement) {
  return Layout::alignment + round_up(float_bytes(tiles_of(placement) * tile_neurons), Layout::alignment);
}

// One word of [tile, 1, 1, chunk, word].
struct ChunkBody {
  Tiling tiling;
  ImplicitGemm gemm;
  const float* weights;
  Weights packed;

  __device__ float weight(Index neuron, Index input) const {
    return input < gemm.depth() ? gemm.weight(weights, 0, neuron, input) : 0;
  }

  __device__ void operator()(const Dims& at) const {
    const Index neuron = at.n * tile_neurons;
    const Index input = at.x * chunk_inputs;
    std::byte* chunk = packed.chunks + (at.n * tiling.chunks() + at.x) * tiling.chunk_bytes();
    reinterpret_cast<std::uint32_t*>(chunk)[at.f] =
        *packed.too_wide != 0 ? __float_as_uint(weight(neuron + at.f % tile_neurons, input + at.f / tile_neurons))
                              : operand(neuron, input, static_cast<int>(at.f));
  }

  // A lane has two neighbouring neurons, and the inputs of one tile in the order of `pair_in`.
  __device__ std::uint32_t operand(Index first_neuron, Index first_input, int word) const {
    const Dims at = unravel(word, {chunk_products, tiling.parts, warp_size, 2, 2});
    const Index neuron = first_neuron + at.y / quad_size * 2 + at.f;
    const Index pair = at.n * 2 + at.x;
    const auto part = [&](Index input) {
      const float scaled =
          weight(neuron, input) / packed.unscale[neuron] / spike_value / static_cast<float>(1 << pair % 4);
      const __half high = __float2half_rn(scaled);
      return std::uint32_t{
          __half_as_ushort(at.z == 0 ? high : __float2half_rn((scaled - __half2float(high)) * low_part_gain))};
    };
    const Index input = first_input + at.y % quad_size * tile_neurons + pair;
    return part(input) | part(input + 8) << 16U;
  }
};

// A thread block has one neuron.
__global__ void __launch_bounds__(block_threads) scale_kernel(const __grid_constant__ ChunkBody body) {
  await_earlier_kernels();
  const ColumnScale scale =
      ColumnScale::of(body.gemm.depth(), true, [&](Index k) { return body.weight(blockIdx.x, k); });
  if (threadIdx.x != 0) return;
  body.packed.unscale[blockIdx.x] = scale.unscale;
  if (body.tiling.parts > 1 && scale.is_too_wide) atomicExch(body.packed.too_wide, 1);
}

}  // namespace

Weights Weights::in(std::byte* memory, const Placement& placement) {
  return {reinterpret_cast<int*>(memory), reinterpret_cast<float*>(memory + Layout::alignment),
          memory + chunks_offset(placement)};
}

Index Weights::bytes(const Placement& placement) {
  return chunks_offset(placement) + Index{placement.columns} * placement.tiling.weight_bytes();
}

void pack(cudaStream_t stream, const Placement& placement, const ImplicitGemm& gemm, const float* weights,
          const Weights& packed) {
  const Tiling& tiling = placement.tiling;
  const ChunkBody body{tiling, gemm, weights, packed};
  GSYN_CHECK(cudaMemsetAsync(packed.too_wide, 0, sizeof(int), stream));
  launch(stream, {grid_blocks(tiles_of(placement) * tile_neurons)}, scale_kernel, body);
  for_each(stream, Dims{tiles_of(placement), 1, 1, tiling.chunks(), tiling.chunk_bytes() / 4}, body);
}

}  // namespace gsyn::cuda::recurrent
