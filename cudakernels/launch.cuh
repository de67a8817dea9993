#pragma once

#include <algorithm>

#include "compute/ops/op.hpp"
#include "cudakernels/checks.hpp"
#include "cudakernels/grid.hpp"
#include "cudakernels/lanes.cuh"
#include "cudakernels/positions.cuh"
#include "cudakernels/threads.cuh"

namespace gsyn::cuda {

/// Whether the current GPU runs code in which await_earlier_kernels() waits. All kernels have the same targets.
inline bool can_start_early(const void* kernel) {
  thread_local int known_device = -1;
  thread_local cudaFuncAttributes known{};
  int device = 0;
  GSYN_CHECK(cudaGetDevice(&device));
  if (device != known_device) GSYN_CHECK(cudaFuncGetAttributes(&known, kernel));
  known_device = device;
  return can_start_early(known.ptxVersion);
}

template <class... Parameters, class... Arguments>
void launch(cudaStream_t stream, const Grid& grid, void (*kernel)(Parameters...), const Arguments&... arguments) {
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const unsigned attributes = can_start_early(reinterpret_cast<const void*>(kernel)) ? 1 : 0;
  const cudaLaunchConfig_t config{grid.blocks, grid.threads, grid.shared_bytes, stream, &early, attributes};
  GSYN_CHECK(cudaLaunchKernelEx(&config, kernel, arguments...));
}

template <int Width, class Body>
__global__ void __launch_bounds__(block_threads)
    for_each_kernel(const __grid_constant__ Positions groups, const __grid_constant__ Body body, bool backwards) {
  const Index i = Index{backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x} * block_threads + threadIdx.x;
  if (i >= groups.count()) return;
  Dims at = groups[i];
  at.f *= Width;
  await_earlier_kernels();
  body(at);
}

/// The elements of one step, and the number of steps.
struct Domain {
  Dims extent;
  Index steps = 1;
  bool planar = false;     ///< whether neighbouring threads take neighbouring cells instead of features
  bool backwards = false;  ///< starts with what an earlier pass read last, which is still in the cache

  Domain(const Dims& each, Index count = 1, bool by_cells = false) : extent(each), steps(count), planar(by_cells) {}
  /// In the order of the layout's memory.
  Domain(const Layout& layout, Index count = 1) : Domain(layout.extent, count, layout.is_planar()) {}
};

/// For a body of for_each: its step of the block, and that step's frame of a view.
__device__ inline Index own_step() { return blockIdx.y; }
template <class T>
__device__ View<T> at_own_step(const View<T>& view) {
  return view.at_step(own_step());
}

/// Calls body(position) on the device for every `Width`-th feature of every cell, on every step. A grid holds 2^39
/// threads, which is more than a card has bytes.
template <int Width = 1, class Body>
void for_each(cudaStream_t stream, Domain domain, const Body& body) {
  domain.extent.f /= Width;
  const Positions groups(domain.extent, domain.planar);
  if (groups.count() == 0) return;
  const dim3 grid(grid_blocks(ceil_div(groups.count(), block_threads)), static_cast<unsigned>(domain.steps));
  launch(stream, {grid}, for_each_kernel<Width, Body>, groups, body, domain.backwards);
}

/// Launches Body<vector_width> where `vectorise` holds, and Body<1> elsewhere.
template <template <int> class Body, class... Arguments>
void for_each_lanes(cudaStream_t stream, const Domain& domain, bool vectorise, const Arguments&... arguments) {
  if (vectorise) return for_each<vector_width>(stream, domain, Body<vector_width>{arguments...});
  for_each(stream, domain, Body<1>{arguments...});
}

/// The same for Body<T, widest<T>> and Body<T, 1>.
template <template <class, int> class Body, class T, class... Arguments>
void for_each_lanes(cudaStream_t stream, const Domain& domain, bool vectorise, const Arguments&... arguments) {
  if (vectorise) return for_each<widest<T>>(stream, domain, Body<T, widest<T>>{arguments...});
  for_each(stream, domain, Body<T, 1>{arguments...});
}

}  // namespace gsyn::cuda
