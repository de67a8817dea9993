#pragma once

// A FusedUpdate whose channels are all in memory.

#include "cudakernels/neurons/epilogue.cuh"

namespace gsyn::cuda {

inline constexpr int block_update_threads = warpgroup_threads;

/// It waits for memory, so its registers must leave room for as many thread blocks as the Neuron has warpgroups. A
/// `Held` channel is the same on every step.
template <class Neuron, bool Held>
__global__ void __launch_bounds__(block_update_threads, Neuron::warpgroups)
    block_update_kernel(const __grid_constant__ NeuronEpilogue<Neuron> epilogue, Index strips, Index jobs) {
  constexpr int warps = block_update_threads / warp_size;
  using Epilogue = NeuronEpilogue<Neuron>;
  const int steps = epilogue.io.steps;
  const auto columns = static_cast<int>(epilogue.io.dense.extent.f);
  const auto stride = static_cast<int>(gridDim.y);
  typename Epilogue::Tally tally;
  for (Index job = Index{blockIdx.x} * warps + threadIdx.x / warp_size; job < jobs; job += Index{gridDim.x} * warps) {
    const LaneCoords coords(epilogue.io.order, static_cast<unsigned>(job / strips * warp_rows), 0,
                            static_cast<int>(job % strips * strip_columns), columns, 0);
    typename Epilogue::template Tile<1> tile(epilogue, coords, tally, 0);
    Sums<1> next = tile.load_sums(static_cast<int>(blockIdx.y));
#pragma unroll 1
    for (auto step = static_cast<int>(blockIdx.y); step < steps;) {
      const int until = min(tile.restart(step), steps);
#pragma unroll 1
      for (; step < until; step += stride) {
        const Sums<1> now = next;
        if (!Held && step + stride < steps) next = tile.load_sums(step + stride);
        tile.template take<false>(step, now);
      }
    }
    tile.finish(steps);
  }
  epilogue.report(tally);
}

}  // namespace gsyn::cuda
