#include "cudakernels/coding/product.cuh"
#include "cudakernels/coding/weights.hpp"
#include "cudakernels/launch.cuh"

namespace gsyn::cuda {
namespace {

struct Packing {
  CodingTiling t;
  bool is_forward;
  int steps;
  const float* weights;
  int error;
  float gain;
  SplitWeights out;

  __device__ float at(int feature, int y, int x, int depth) const {
    const bool exists = feature < t.features && y < t.y.kernel && x < t.x.kernel && depth < t.depth;
    return exists ? weights[((Index{feature} * t.y.kernel + y) * t.x.kernel + x) * t.depth + depth] : 0;
  }

  // `product` counts only those of this error.
  __device__ float weight(int product, int row, int term) const {
    if (is_forward) {
      const int in_row = term % (t.groups * core_side);
      return at(product / t.error_chunks * product_rows + row, term / (t.groups * core_side), in_row / t.chunk,
                product % t.error_chunks * t.chunk + in_row % t.chunk);
    }
    const int job = product / t.run;
    const int slot = job % t.reconstruct_jobs * product_rows + row;
    const int line = slot / (t.x.kernel * t.chunk);
    return at(term, (line / t.y.stride * t.run + product % t.run) * t.y.stride + line % t.y.stride,
              slot / t.chunk % t.x.kernel, job / t.reconstruct_jobs * t.chunk + slot % t.chunk);
  }

  __device__ Index place(int product) const {
    return is_forward ? Index{product / t.error_chunks} * t.chunks + error * t.error_chunks + product % t.error_chunks
                      : product;
  }
};

// A thread block takes the 16 rows that one warp multiplies, and its own warps share out the steps.
__global__ void __launch_bounds__(block_threads) pack_kernel(const __grid_constant__ Packing packing) {
  __shared__ unsigned largest[product_rows / 4];
  const auto product = static_cast<int>(blockIdx.x / 4);
  const auto warp = static_cast<int>(blockIdx.x % 4);
  const int row = lane_index() / 4 * 2;
  const auto for_each_pair = [&](const auto& visit) {
    for (int step = threadIdx.x / warp_size; step < packing.steps; step += block_threads / warp_size) {
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        const int term = step * step_terms + word / 2 * core_side + lane_cell();
        const int own = warp * 16 + row + word % 2;
        visit(step, word, packing.weight(product, own, term), packing.weight(product, own, term + 1));
      }
    }
  };
  if (threadIdx.x < product_rows / 4) largest[threadIdx.x] = 0;
  await_earlier_kernels();
  __syncthreads();
  float own[2] = {};
  for_each_pair([&](int /*step*/, int word, float first, float second) {
    own[word % 2] = fmaxf(own[word % 2], fmaxf(fabsf(first), fabsf(second)));
  });
  for (int r = 0; r < 2; ++r) atomicMax(&largest[row + r], __float_as_uint(own[r]));
  __syncthreads();
  const Index place = packing.place(product);
  for_each_pair([&](int step, int word, float first, float second) {
    const float factor = HalfScale(__uint_as_float(largest[row + word % 2])).factor();
    auto& words = packing.out.steps[place * packing.steps + step].warps[warp];
    const HalfParts parts = HalfParts::of(first * factor, second * factor);
    words.high[lane_index()].element[word] = parts.high;
    words.low[lane_index()].element[word] = parts.low;
  });
  if (threadIdx.x < product_rows / 4)
    packing.out.scales[place * product_rows + warp * 16 + threadIdx.x] =
        HalfScale(__uint_as_float(largest[threadIdx.x])).inverse() * packing.gain;
}

}  // namespace

Index PackedDictionaries::products() const {
  return Index{tiling.chunks} * (is_forward ? tiling.project_jobs : tiling.reconstruct_jobs * tiling.run);
}

Index PackedDictionaries::step_bytes() const { return products() * steps() * Index{sizeof(WeightStep)}; }

Index PackedDictionaries::bytes() const { return step_bytes() + products() * product_rows * Index{sizeof(float)}; }

SplitWeights PackedDictionaries::at(std::byte* memory) const {
  return {reinterpret_cast<WeightStep*>(memory), reinterpret_cast<float*>(memory + step_bytes())};
}

void PackedDictionaries::pack(cudaStream_t stream, std::byte* memory, const float* weights, int error,
                              float gain) const {
  launch(stream, {grid_blocks(4 * products() / tiling.errors)}, pack_kernel,
         Packing{tiling, is_forward, steps(), weights, error, gain, at(memory)});
}

}  // namespace gsyn::cuda
