#pragma once

#include <algorithm>

#include "core/layout.hpp"
#include "cudakernels/checks.hpp"
#include "ops/op.hpp"

namespace gsyn::cuda {

inline constexpr int block_threads = 256;

/// The floats in the widest access that a thread can make.
inline constexpr int vector_width = 4;

/// `Width` neighbouring floats that move in one access.
template <int Width>
struct alignas(Width * sizeof(float)) Lanes {
  float lane[Width];

  __device__ static Lanes all(float value) {
    Lanes lanes;
#pragma unroll
    for (float& each : lanes.lane) each = value;
    return lanes;
  }
  __device__ static Lanes load(const float* address) { return *reinterpret_cast<const Lanes*>(address); }
  __device__ void store(float* address) const { *reinterpret_cast<Lanes*>(address) = *this; }

  /// What `blend` needs of the output. Loading it early overlaps the wait with that for the input.
  __device__ static Lanes load_for(Blend blend, const float* address) {
    return blend.beta == 0 ? all(0) : load(address);
  }
  __device__ void blend_into(float* address, Lanes old, Blend blend) const {
#pragma unroll
    for (int i = 0; i < Width; ++i) blend.store(old.lane[i], lane[i]);
    old.store(address);
  }
  __device__ void blend_into(float* address, Blend blend) const {
    blend_into(address, load_for(blend, address), blend);
  }
};

inline unsigned grid_blocks(Index blocks) { return static_cast<unsigned>(std::min<Index>(blocks, 0x7FFFFFFF)); }

template <int Width, class Body>
__global__ void __launch_bounds__(block_threads) for_each_kernel(Dims groups, Index count, Body body) {
  for (Index i = Index{blockIdx.x} * block_threads + threadIdx.x; i < count; i += Index{gridDim.x} * block_threads) {
    Dims at = unravel(i, groups);
    at.f *= Width;
    body(at);
  }
}

/// The elements of one step, and the number of steps.
struct Domain {
  Dims extent;
  Index steps = 1;

  Domain(const Dims& each, Index count = 1) : extent(each), steps(count) {}
};

/// For a body of for_each: its step of the block, and that step's frame of a view.
__device__ inline Index own_step() { return blockIdx.y; }
template <class T>
__device__ View<T> at_own_step(const View<T>& view) {
  return view.at_step(own_step());
}

/// Calls body(position) on the device for every `Width`-th feature of every cell, on every step.
template <int Width = 1, class Body>
void for_each(cudaStream_t stream, Domain domain, const Body& body) {
  domain.extent.f /= Width;
  const Index count = domain.extent.count();
  if (count == 0) return;
  const dim3 grid(grid_blocks(ceil_div(count, block_threads)), static_cast<unsigned>(domain.steps));
  for_each_kernel<Width><<<grid, block_threads, 0, stream>>>(domain.extent, count, body);
  GSYN_CHECK(cudaGetLastError());
}

/// Launches Body<vector_width> where `vectorise` holds, and Body<1> elsewhere.
template <template <int> class Body, class... Arguments>
void for_each_lanes(cudaStream_t stream, const Domain& domain, bool vectorise, const Arguments&... arguments) {
  if (vectorise) return for_each<vector_width>(stream, domain, Body<vector_width>{arguments...});
  for_each(stream, domain, Body<1>{arguments...});
}

inline bool have_feature_vectors(const Layout& a, const Layout& b) {
  return a.has_feature_vectors(vector_width) && b.has_feature_vectors(vector_width);
}

}  // namespace gsyn::cuda
