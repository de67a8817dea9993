#pragma once

#include <algorithm>

#include "cudakernels/card.hpp"
#include "cudakernels/checks.hpp"
#include "cudakernels/lanes.cuh"
#include "cudakernels/positions.cuh"

namespace gsyn::cuda {

inline constexpr int block_threads = 256;

__device__ inline int lane_index() { return static_cast<int>(threadIdx.x % warp_size); }

inline unsigned grid_blocks(Index blocks) { return static_cast<unsigned>(std::min<Index>(blocks, 0x7FFFFFFF)); }

/// Hides how a pointer to global memory was made, so that the compiler keeps it instead of working it out again for
/// each access.
template <class T>
__device__ T* kept(T* address) {
  asm("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return address;
}

/// Lets the next kernel take its places on the card, once every thread block has called it or ended.
__device__ inline void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// A kernel that `launch` starts must call this before it touches global memory. Until then, its start overlaps the
/// end of the kernel before it. A long kernel admits the next one later, which would crowd onto any idle
/// multiprocessors.
__device__ inline void await_earlier_kernels(bool admits_next = true) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" : : : "memory");
#endif
  if (admits_next) admit_next_kernel();
}

struct Grid {
  dim3 blocks;
  dim3 threads = block_threads;
  std::size_t shared_bytes = 0;
};

/// Whether the current GPU runs code in which await_earlier_kernels() waits. All kernels have the same targets.
inline bool can_start_early(const void* kernel) {
  thread_local int known_device = -1;
  thread_local cudaFuncAttributes known{};
  int device = 0;
  GSYN_CHECK(cudaGetDevice(&device));
  if (device != known_device) GSYN_CHECK(cudaFuncGetAttributes(&known, kernel));
  known_device = device;
  // Graphs cannot record such launches before CUDA 12.3.
  return CUDART_VERSION >= 12030 && known.ptxVersion >= 90;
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
