#pragma once

#include "cudakernels/sparse/active_links.cuh"
#include "cudakernels/sparse/circuit_operands.hpp"

namespace gsyn::cuda {

/// In a kernel with fences, atomicAdd would fetch the old value.
__device__ inline void add_to(std::int64_t& sum, std::int64_t term) {
  asm volatile("red.relaxed.gpu.global.add.u64 [%0], %1;" : : "l"(&sum), "l"(term) : "memory");
}

/// Adds every `stride`-th of these links to the ring.
__device__ inline void send(const CircuitMemory& memory, const CircuitMemory::Reach& reach, const Range& links,
                            int stride) {
  const auto* all = reinterpret_cast<const uint2*>(memory.links);
  for (Index first = links.begin; first < links.end; first += links_at_once * stride) {
    uint2 held[links_at_once];
    // A row is seldom wanted again soon, so it must not push the ring out of the cache.
#pragma unroll
    for (int i = 0; i < links_at_once; ++i)
      held[i] = first + i * stride < links.end ? __ldcs(all + first + i * stride) : make_uint2(~0U, 0);
#pragma unroll
    for (const uint2& link : held) {
      if (reach.holds(link.x)) add_to(reach[link.x], __float2ll_rn(__uint_as_float(link.y)));
    }
  }
}

__device__ inline Range row_of(const CircuitMemory& memory, Index flag) {
  return {__ldg(memory.starts + flag), __ldg(memory.starts + flag + 1)};
}

}  // namespace gsyn::cuda
