#pragma once

// The kernel of a SynapseStatements, whose step is compiled as a Neuron.

#include "compute/ops/synapse_statements.hpp"
#include "cudakernels/neurons/operands.cuh"
#include "cudakernels/sparse/active_links.cuh"

namespace gsyn::cuda {

struct StatementOperands {
  ActiveSynapses active;
  RowWarps warps;
  SynapseTime time;
  std::uint32_t* times;
  float* sent;
  const Clock* clock;
};

template <class Neuron>
struct StatementLaunch {
  StatementOperands io;
  NeuronOperands<Neuron> synapses;
};

/// The Neuron's first `shared_states` are the same for the whole batch.
template <class Neuron>
__global__ void __launch_bounds__(block_threads)
    statements_kernel(const __grid_constant__ StatementLaunch<Neuron> launch) {
  const StatementOperands& io = launch.io;
  const Index warp = (Index{blockIdx.x} * block_threads + threadIdx.x) / warp_size;
  if (warp >= io.warps.count()) return;
  await_earlier_kernels();
  const Clock clock = *io.clock;
  ActiveSynapses active = io.active;
  active.history = active.history.at(active.history.memory, clock.step);
  const std::uint32_t now = io.time.after(clock.step);
  const auto run = [&](Index element, Index place) {
    const Index own = element * active.table.synapses + place;
    const auto state = [&](int s) -> float& {
      return launch.synapses.state(s)[s < Neuron::shared_states ? place : own];
    };
    const float elapsed = io.time.advance(io.times[own], now);
    Items<float, Neuron::state_count> states;
#pragma unroll
    for (int s = 0; s < Neuron::state_count; ++s)
      states[s] = maths::flushes_before(clock.sample_step) ? maths::flushed(state(s)) : state(s);
    bool holds;
    Items<float, Neuron::telltale_count> unused;
    const float sent =
        Neuron::step(&elapsed, states, nullptr, launch.synapses.coefficients(),
                     launch.synapses.sites.at(clock, element, active.table.number_of(place)), holds, unused);
#pragma unroll
    for (int s = 0; s < Neuron::state_count; ++s) {
      if (s >= Neuron::shared_states || element < clock.live_batch) state(s) = states[s];
    }
    if (io.sent != nullptr) io.sent[own] = sent;
  };
  for_each_active(
      active, io.warps, warp, [](Index /*element*/) {},
      [&](Index age, Index neuron, Index link) {
        for (Index element = 0; element < active.history.batch; ++element) {
          if (active.history.values(age, element)[neuron] != 0) run(element, active.table.links()[link].place);
        }
      });
}

}  // namespace gsyn::cuda
