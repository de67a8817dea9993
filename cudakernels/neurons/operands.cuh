#pragma once

// What the kernels know of a Neuron, which is written at run time. NeuronForm has the host's side.
//
// A Neuron counts only what a launch needs: `channel_count`, `state_count`, and `array_count` coefficients that are not
// the layer's. Of those, the first `line_arrays` go by line, the next `neuron_arrays` by neuron, and the rest by batch
// element. `step(channels, states, arrays, coefficients, site, holds, telltales)` returns the activity. Unless
// the channels, the states and the activity are all finite, one of the `telltale_count` telltales is not.

#include "compute/ops/fused_operands.hpp"
#include "compute/ops/sites.hpp"
#include "cudakernels/threads.cuh"

namespace gsyn::cuda {

using Count = unsigned long long;

/// An array of no items still has one.
template <class T, int Length>
using Items = T[Length > 0 ? Length : 1];

template <class Neuron>
struct NeuronOperands {
  Sites sites;
  Frames<float> frames[Neuron::channel_count + 2 * Neuron::state_count + Neuron::array_count + 1];
  float numbers[Neuron::state_count + Neuron::coefficient_count + 1];

  __device__ const Frames<float>& channel(int c) const { return frames[c]; }
  __device__ float* state(int s) const { return frames[Neuron::channel_count + s].first; }
  __device__ const Frames<float>& trace(int s) const { return frames[Neuron::channel_count + Neuron::state_count + s]; }
  __device__ const float* array(int a) const {
    return frames[Neuron::channel_count + 2 * Neuron::state_count + a].first;
  }
  __device__ float start(int s) const { return numbers[s]; }
  __device__ const float* coefficients() const { return numbers + Neuron::state_count; }

  __device__ Index in_layer(Index neuron) const { return Neuron::is_on_tile ? sites.numbers(neuron) : neuron; }
};

/// Adds 0 times each channel, which is NaN unless all are finite. The first two count as their difference, where the
/// Neuron `has_difference`, since that can overflow too.
template <class Neuron>
__device__ float with_channels(float witness, const float* channels) {
#pragma unroll
  for (int c = Neuron::has_difference; c < Neuron::channel_count; ++c)
    witness = fmaf(Neuron::has_difference && c == 1 ? channels[0] - channels[c] : channels[c], 0, witness);
  return witness;
}

// Threads are at different steps of a block, so a later one may get there first.
__device__ inline void note_first(std::uint64_t& first_step, Index step) {
  auto* first = reinterpret_cast<Count*>(&first_step);
  if (atomicCAS(first, 0, step + 1) != 0) atomicMin(first, static_cast<Count>(step + 1));
}

/// Every thread of a block must call it, once. Each monitor gets one atomic addition.
template <int Layers>
__device__ void add_active(const unsigned (&active)[Layers], Monitor* const (&monitors)[Layers]) {
  __shared__ Count totals[Layers];
  if (threadIdx.x < Layers) totals[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < Layers; ++i) {
    const unsigned sum = __reduce_add_sync(whole_warp, active[i]);
    if (lane_index() == 0 && sum > 0) atomicAdd(&totals[i], Count{sum});
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < Layers; ++i) {
    if (threadIdx.x == i && totals[i] > 0) atomicAdd(reinterpret_cast<Count*>(&monitors[i]->active), totals[i]);
  }
}

}  // namespace gsyn::cuda
