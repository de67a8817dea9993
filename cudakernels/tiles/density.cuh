#pragma once

// The choice between events and the tensor cores, made on the device from the input of each launch.

#include "cudakernels/tiles/rows.cuh"

namespace gsyn::cuda {

/// One launch of a product.
struct Delivery {
  Tiling tiling;
  PackedWeights packed;
  GemmInput input;
  unsigned alignment;
  int steps;
  float gain;  ///< of the sums
  MethodTally* tally;
  bool* use_events;  ///< where events go row by row: whether they did this launch
};

/// Every thread block counts the same inputs, so they agree without waiting for each other, and a run repeats bit for
/// bit.
__device__ inline bool is_sparse(const Delivery& delivery) {
  const Tiling& tiling = delivery.tiling;
  const GemmInput& input = delivery.input;
  // The active inputs in the low half, and all that were looked at in the high half.
  __shared__ unsigned total;
  static_assert(DensitySample::count * Segment::longest < 1 << 16);
  if (threadIdx.x == 0) total = 0;
  unsigned counts = 0;
#pragma unroll 2
  for (unsigned i = threadIdx.x; i < DensitySample::count; i += blockDim.x) {
    const DensitySample sample(tiling.gemm, delivery.steps, tiling.segments, i);
    const Segment segment = delivery.packed.segments[sample.segment];
    const Index first = input.bit(sample.step, tiling.gemm.first_input(sample.row) + segment.offset);
    counts += __popc(input.bits_of(first, segment)) + (__popc(segment.mask) << 16);
  }
  counts = __reduce_add_sync(whole_warp, counts);
  __syncthreads();
  if (lane_index() == 0) atomicAdd(&total, counts);
  __syncthreads();
  return static_cast<float>(total & 0xFFFFU) < tiling.event_density * static_cast<float>(total >> 16U);
}

/// Every thread of a block must call it, once.
__device__ inline bool goes_by_events(const Delivery& delivery) {
  const Tiling& tiling = delivery.tiling;
  if (tiling.method == Method::events) return true;
  const bool too_wide = *delivery.packed.too_wide != 0;
  if (tiling.method == Method::dense || tiling.event_density <= 0) return too_wide;
  return is_sparse(delivery) || too_wide;
}

/// For one thread of a launch.
__device__ inline void note_method(const Delivery& delivery, bool by_events) {
  if (!by_events || delivery.tally == nullptr) return;
  delivery.tally->event_steps += delivery.steps;
  delivery.tally->weights_too_wide = *delivery.packed.too_wide != 0;
}

}  // namespace gsyn::cuda
