#pragma once

// The host's side of the tile kernel.

#include "compute/ops/gemm_source.hpp"
#include "cudakernels/grid.hpp"
#include "cudakernels/tiles/tile_kernel.cuh"

namespace gsyn::cuda {

inline Form form_of(const Tiling& tiling) {
  if (tiling.real) return Form::reals;
  if (tiling.of_counts) return tiling.streams() ? Form::streamed_counts : Form::counts;
  return tiling.streams() ? Form::streamed_bits : Form::bits;
}

inline Grid tile_grid(const Tiling& tiling, const Card& card, int warpgroups) {
  return {static_cast<unsigned>(std::min<Index>(tiling.jobs(), card.multiprocessors)),
          static_cast<unsigned>(warpgroups * warpgroup_threads), static_cast<std::size_t>(tiling.shared_bytes())};
}

/// The part of a kernel that all products share: packed weights, and scratch memory for the input.
class DeliveryPlan {
 public:
  DeliveryPlan(const Tiling& tiling, const Signature& signature, cudaStream_t stream, Kernel& kernel)
      : tiling_(tiling),
        source_(tiling.gemm, signature, kernel),
        stream_(stream),
        use_events_offset_(kernel.reserve_scratch(sizeof(bool))) {
    kernel.takes_blocks = true;
    kernel.last_resort = has_narrow_groups(tiling.gemm);
    kernel.packed_bytes = PackedWeights::bytes(tiling);
    kernel.pack = [tiling, stream](const Binding& io) {
      pack_weights(stream, tiling, io.input(1).data(), PackedWeights::in(io.packed, tiling));
    };
  }

  ProductShape shape(const Binding& io) const {
    return shape_of(tiling_, alignment_of(tiling_.gemm, source_.input(io)));
  }

  /// Queues whatever makes the input.
  Delivery start(const Binding& io, float gain = 1) const {
    const GemmInput input = prepare_input(stream_, tiling_, source_, io);
    return {tiling_,
            PackedWeights::in(io.packed, tiling_),
            input,
            alignment_of(tiling_.gemm, input),
            static_cast<int>(io.steps),
            gain,
            io.tally,
            reinterpret_cast<bool*>(io.scratch + use_events_offset_)};
  }

 private:
  Tiling tiling_;
  GemmSource source_;
  cudaStream_t stream_;
  Index use_events_offset_;
};

}  // namespace gsyn::cuda
