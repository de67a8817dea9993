#pragma once

// One step of neurons whose channels are all in memory.

#include "cudakernels/lanes.cuh"
#include "cudakernels/neurons/operands.cuh"

namespace gsyn::cuda {

struct UpdateOperands {
  View<float> activity;
  Monitor* monitor;
  const Clock* clock;
};

template <class Neuron>
struct UpdateLaunch {
  UpdateOperands io;
  NeuronOperands<Neuron> neurons;
};

/// The values of the arrays for `Width` neighbours, from this neuron of the tile and this place in its line.
template <class Neuron, int Width>
__device__ void load_arrays(const NeuronOperands<Neuron>& neurons, Index element, Index neuron, Index in_line,
                            Items<Lanes<Width>, Neuron::array_count>& arrays) {
#pragma unroll
  for (int a = 0; a < Neuron::array_count; ++a) {
    arrays[a] = a >= Neuron::line_arrays + Neuron::neuron_arrays
                    ? Lanes<Width>::all(neurons.array(a)[element])
                    : Lanes<Width>::load(neurons.array(a) + (a < Neuron::line_arrays ? in_line : neuron));
  }
}

/// Takes one lane of the values through a step, and returns its activity.
template <class Neuron, int Width>
__device__ float step_lane(const NeuronOperands<Neuron>& neurons, int lane, const float* channels, Lanes<Width>* states,
                           const Lanes<Width>* arrays, const maths::Site& site, bool& holds) {
  Items<float, Neuron::state_count> own_states;
  Items<float, Neuron::array_count> own_arrays;
#pragma unroll
  for (int s = 0; s < Neuron::state_count; ++s) own_states[s] = states[s].lane[lane];
#pragma unroll
  for (int a = 0; a < Neuron::array_count; ++a) own_arrays[a] = arrays[a].lane[lane];
  Items<float, Neuron::telltale_count> unused;
  const float activity = Neuron::step(channels, own_states, own_arrays, neurons.coefficients(), site, holds, unused);
#pragma unroll
  for (int s = 0; s < Neuron::state_count; ++s) states[s].lane[lane] = own_states[s];
  return activity;
}

template <int Width>
__device__ void flush(Lanes<Width>& state) {
#pragma unroll
  for (float& value : state.lane) value = maths::flushed(value);
}

template <class Neuron, int Width>
__global__ void __launch_bounds__(block_threads) update_kernel(const __grid_constant__ UpdateLaunch<Neuron> launch) {
  const auto& [io, neurons] = launch;
  const Clock clock = *io.clock;
  const Dims& extent = io.activity.extent();
  const Dims groups{extent.n, extent.z, extent.y, 1, extent.x * extent.f / Width};
  unsigned active = 0;
  float witness = 0;  // 0 times each value, which is NaN unless all are finite
  bool all_hold = true;

  for (Index group = Index{blockIdx.x} * block_threads + threadIdx.x; group < groups.count();
       group += Index{gridDim.x} * block_threads) {
    const Index first = group * Width;
    Items<Lanes<Width>, Neuron::channel_count> channels;
    Items<Lanes<Width>, Neuron::state_count> states;
    Items<Lanes<Width>, Neuron::array_count> arrays;
#pragma unroll
    for (int c = 0; c < Neuron::channel_count; ++c) channels[c] = Lanes<Width>::load(neurons.channel(c).first + first);
#pragma unroll
    for (int s = 0; s < Neuron::state_count; ++s) states[s] = Lanes<Width>::load(neurons.state(s) + first);
    const Dims at = unravel(group, groups);
    const Index neuron = first - at.n * extent.per_sample();
    load_arrays<Neuron, Width>(neurons, at.n, neuron, at.f * Width, arrays);
#pragma unroll
    for (int s = 0; s < Neuron::state_count; ++s) {
      if (maths::flushes_before(clock.sample_step)) flush(states[s]);
    }

    Lanes<Width> activity;
#pragma unroll
    for (int l = 0; l < Width; ++l) {
      Items<float, Neuron::channel_count> own;
#pragma unroll
      for (int c = 0; c < Neuron::channel_count; ++c) own[c] = channels[c].lane[l];
      witness = with_channels<Neuron>(witness, own);
      bool holds;
      activity.lane[l] = step_lane(neurons, l, own, states, arrays,
                                   neurons.sites.at(clock, at.n, neurons.in_layer(neuron) + l), holds);
#pragma unroll
      for (int s = 0; s < Neuron::state_count; ++s) witness = fmaf(states[s].lane[l], 0, witness);
      if (!Neuron::spikes) witness = fmaf(activity.lane[l], 0, witness);
      active += at.n < clock.live_batch && activity.lane[l] != 0;
      all_hold &= holds;
    }

#pragma unroll
    for (int s = 0; s < Neuron::state_count; ++s) states[s].store(neurons.state(s) + first);
    activity.store(&io.activity[{at.n, at.z, at.y, 0, 0}] + at.f * Width);
  }

  add_active({active}, {io.monitor});
  if (isnan(witness)) note_first(io.monitor->first_nan_step, clock.step);
  if (!all_hold) note_first(io.monitor->first_breach_step, clock.step);
}

}  // namespace gsyn::cuda
