#pragma once

// What the kernel of a Chain calls. chain.cpp writes the kernel.

#include "compute/ops/term.hpp"
#include "cudakernels/neurons/operands.cuh"
#include "cudakernels/warp_sum.cuh"

namespace gsyn::cuda {

/// A warp adds up the terms of `Length` values.
template <int Length>
__device__ double warp_total(const float* values, const Term& term) {
  double sum = 0;
#pragma unroll 8
  for (int first = 0; first < Length; first += warp_size) {
    if (first + lane_index() < Length) sum += term.of(values[first + lane_index()], term.kind);
  }
  return warp_sum(sum) * term.factor;
}

/// What one neuron's step has shown.
struct Shown {
  bool is_active = false;
  bool is_finite = true;
  bool holds = true;

  __device__ void report(Monitor* monitor, Index step) const {
    if (!is_finite) note_first(monitor->first_nan_step, step);
    if (!holds) note_first(monitor->first_breach_step, step);
  }
};

/// Returns the activity.
template <class Neuron>
__device__ float step_neuron(const NeuronOperands<Neuron>& neurons, const Clock& clock, Index element, Index neuron,
                             const float* channels, float* states, Shown& shown) {
#pragma unroll
  for (int s = 0; s < Neuron::state_count; ++s) {
    if (maths::flushes_before(clock.sample_step)) states[s] = maths::flushed(states[s]);
  }
  Items<float, Neuron::telltale_count> unused;
  const float activity = Neuron::step(channels, states, nullptr, neurons.coefficients(),
                                      neurons.sites.at(clock, element, neurons.in_layer(neuron)), shown.holds, unused);
  float witness = with_channels<Neuron>(Neuron::spikes ? 0 : activity * 0, channels);
#pragma unroll
  for (int s = 0; s < Neuron::state_count; ++s) witness = fmaf(states[s], 0, witness);
  shown.is_finite = !isnan(witness);
  shown.is_active = element < clock.live_batch && activity != 0;
  return activity;
}

}  // namespace gsyn::cuda
