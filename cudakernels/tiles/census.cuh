#pragma once

// The choice between events and the tensor cores, made on the device from the input of each launch.

#include "cudakernels/tiles/rows.cuh"

namespace gsyn::cuda {

/// One launch of a gather.
struct Delivery {
  Tiling tiling;
  PackedWeights packed;
  GatherInput input;
  unsigned alignment;
  int steps;
  std::uint64_t* event_steps;
  bool* verdict;  ///< where events go row by row: whether they did this launch
};

/// Counts the active inputs in a fixed, even spread of words. Every thread block counts the same ones, so they agree
/// without waiting for each other, and a run repeats bit for bit.
__device__ inline float active_share(const GatherInput& input, int steps) {
  constexpr int words = 1024;
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  __shared__ unsigned total;
  if (threadIdx.x == 0) total = 0;
  const Index length = min(input.elements, Index{Segment::longest});
  const Segment sample{0, Segment::mask_of(length)};
  unsigned active = 0;
#pragma unroll 4
  for (int i = static_cast<int>(threadIdx.x); i < words; i += static_cast<int>(blockDim.x)) {
    const auto first = static_cast<Index>(__umul64hi(i * golden_ratio, input.elements - length + 1));
    active += __popc(input.word(input.bit(i % steps, first), sample));
  }
  active = __reduce_add_sync(whole_warp, active);
  __syncthreads();
  if (lane_index() == 0) atomicAdd(&total, active);
  __syncthreads();
  return static_cast<float>(total) / static_cast<float>(words * length);
}

/// Every thread of a block must call it, once.
__device__ inline bool goes_by_events(const Delivery& delivery) {
  const Tiling& tiling = delivery.tiling;
  if (tiling.method == Method::events) return true;
  const bool too_wide = *delivery.packed.too_wide != 0;
  if (tiling.method == Method::dense || tiling.event_density <= 0) return too_wide;
  return active_share(delivery.input, delivery.steps) < tiling.event_density || too_wide;
}

/// For one thread of a launch.
__device__ inline void note_method(const Delivery& delivery, bool by_events) {
  if (by_events && delivery.event_steps != nullptr) *delivery.event_steps += delivery.steps;
}

}  // namespace gsyn::cuda
