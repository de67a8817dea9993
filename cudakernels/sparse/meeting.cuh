#pragma once

// A barrier for all threads of a resident grid, which also counts the spikes that they list.

#include "cudakernels/sparse/circuit_operands.hpp"
#include "cudakernels/threads.cuh"

namespace gsyn::cuda {

/// Every thread must arrive as often. Once its `await` returns, it sees what all wrote before they arrived.
class Meeting {
 public:
  __device__ explicit Meeting(CircuitCounters* counters) : counters_(counters) {}

  /// The place in the list for some more spikes. Between two rounds that list, the threads must meet once more.
  __device__ unsigned reserve(unsigned spikes) const {
    return static_cast<unsigned>(atomicAdd(&counters_->listed_and_arrived, Word{spikes} << 32U) >> 32U) - listed_;
  }

  __device__ void arrive() {
    await();
    meet_in_block();
    if (leads() && gridDim.x > 1)
      asm volatile("red.release.gpu.global.add.u64 [%0], 1;" : : "l"(&counters_->listed_and_arrived) : "memory");
    arrivals_ += gridDim.x > 1 ? gridDim.x : 0;
    is_due_ = true;
  }

  /// It does nothing unless the thread has arrived since.
  __device__ void await() {
    if (!is_due_) return;
    is_due_ = false;
    if (leads()) {
      Word seen;
      do {
        asm volatile("ld.acquire.gpu.global.u64 %0, [%1];"
                     : "=l"(seen)
                     : "l"(&counters_->listed_and_arrived)
                     : "memory");
      } while (static_cast<unsigned>(seen) < arrivals_);
      all_listed() = static_cast<unsigned>(seen >> 32U);
    }
    meet_in_block();
  }

  /// Meets, and returns the length of the list, which then starts again.
  __device__ unsigned close_list() {
    arrive();
    await();
    const unsigned count = all_listed() - listed_;
    listed_ += count;
    return count;
  }

  /// The last thread block to leave clears the counters.
  __device__ void leave() {
    await();
    meet_in_block();
    if (!leads()) return;
    __threadfence();
    if (atomicAdd(&counters_->departures, 1) + 1 < gridDim.x) return;
    counters_->listed_and_arrived = 0;
    counters_->departures = 0;
  }

 private:
  using Word = unsigned long long;

  // The last warp has the least other work.
  __device__ static bool leads() { return threadIdx.x == blockDim.x - 1; }
  // The warps may stand at different places in the code.
  __device__ static void meet_in_block() {
    __syncwarp();
    asm volatile("barrier.sync 0;" : : : "memory");
  }
  __device__ static unsigned& all_listed() {
    __shared__ unsigned count;
    return count;
  }

  CircuitCounters* counters_;
  unsigned arrivals_ = 0;
  unsigned listed_ = 0;
  bool is_due_ = false;
};

}  // namespace gsyn::cuda
