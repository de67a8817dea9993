#pragma once

// What a thread knows of itself, and how it waits for others.

#include <cstdint>

#include "cudakernels/card.hpp"

namespace gsyn::cuda {

__device__ inline int lane_index() { return static_cast<int>(threadIdx.x % warp_size); }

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

/// A kernel that `launch` starts must call this before it admits the next, or touches what the last one uses. Until
/// then, its start overlaps the end of the kernel before it. A long kernel admits the next one later, which would crowd
/// onto any idle multiprocessors.
__device__ inline void await_earlier_kernels(bool admits_next = true) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" : : : "memory");
#endif
  if (admits_next) admit_next_kernel();
}

__device__ inline std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Waits until the mbarrier at this shared address has left the phase of this parity.
__device__ inline void await_phase(std::uint32_t barrier, unsigned parity) {
#if __CUDA_ARCH__ >= 900
#define GSYN_WAIT "try_wait"
#else
#define GSYN_WAIT "test_wait"
#endif
  asm volatile("{ .reg .pred done; again: mbarrier." GSYN_WAIT ".parity.shared.b64 done, [%0], %1; @!done bra again; }"
               :
               : "r"(barrier), "r"(parity)
               : "memory");
#undef GSYN_WAIT
}

}  // namespace gsyn::cuda
