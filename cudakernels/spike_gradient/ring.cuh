#pragma once

// A ring of slots in shared memory, which some threads fill by asynchronous copies while others use them.

#include "cudakernels/threads.cuh"

namespace gsyn::cuda {

/// Of 16 bytes, which become zeros unless the source `exists`.
__device__ inline void start_copy(std::uint32_t target, const void* source, bool exists) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" : : "r"(target), "l"(source), "r"(exists ? 16 : 0));
}

/// Stage s has slot s % Slots.
template <int Slots>
class Ring {
 public:
  /// For one thread, before a barrier. The counts are those of the threads that hand over and release each stage.
  __device__ void open(int fillers, int users) {
#pragma unroll
    for (int slot = 0; slot < Slots; ++slot) {
      asm volatile("mbarrier.init.shared.b64 [%0], %1;" : : "r"(shared_address(&full_[slot])), "r"(fillers));
      asm volatile("mbarrier.init.shared.b64 [%0], %1;" : : "r"(shared_address(&free_[slot])), "r"(users));
    }
  }

  __device__ void await_free(unsigned stage) {
    if (stage >= Slots) await(free_, stage - Slots);
  }
  /// Takes effect when this thread's copies have arrived.
  __device__ void hand_over(unsigned stage) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];"
                 :
                 : "r"(shared_address(&full_[stage % Slots]))
                 : "memory");
  }
  /// For a thread that has filled its share by ordinary stores.
  __device__ void hand_over_stores(unsigned stage) { arrive(full_, stage); }
  __device__ void await_full(unsigned stage) { await(full_, stage); }
  __device__ void release(unsigned stage) { arrive(free_, stage); }

 private:
  __device__ static void arrive(std::uint64_t* barriers, unsigned stage) {
    asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }"
                 :
                 : "r"(shared_address(&barriers[stage % Slots]))
                 : "memory");
  }
  __device__ static void await(std::uint64_t* barriers, unsigned stage) {
    await_phase(shared_address(&barriers[stage % Slots]), stage / Slots % 2);
  }

  std::uint64_t full_[Slots];
  std::uint64_t free_[Slots];
};

}  // namespace gsyn::cuda
