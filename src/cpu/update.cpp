#include <atomic>
#include <cmath>

#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"
#include "neurons/neurons.hpp"

namespace gsyn::cpu {
namespace {

struct Tally {
  int active = 0;
  int nans = 0;
};

// Updates `count` neighbouring neurons, the first of which is element `first` of the channels and the states.
template <class Neuron>
Tally update_run(const Neuron neuron, const UpdateOperands<Neuron>& operands, Index first, int count, Site site,
                 float* activity) {
  static constexpr std::array<float, longest_run> silence{};
  auto channel_runs = operands.channels;
  auto state_runs = operands.states;
  for (const float*& run : channel_runs) run = run == nullptr ? silence.data() : run + first;
  for (float*& run : state_runs) run += first;

  int active = 0;
  int nans = 0;
  for (int i = 0; i < count; ++i) {
    typename Neuron::Channels channels;
    typename Neuron::State state;
    for (std::size_t c = 0; c != channels.size(); ++c) channels[c] = channel_runs[c][i];
    for (std::size_t s = 0; s != state.size(); ++s) state[s] = state_runs[s][i];
    const float result = neuron.step(channels, state, {site.step, site.sample, site.neuron + i});
    for (std::size_t s = 0; s != state.size(); ++s) state_runs[s][i] = state[s];
    activity[i] = result;
    active += static_cast<int>(result != 0);
    nans |= any_nan(channels) | any_nan(state) | any_nan(std::array{result});
  }
  return {active, nans};
}

template <class Neuron>
void update(const Update<Neuron>& op, const Binding& io, Blend /*blend*/) {
  const UpdateOperands<Neuron> operands(io);
  const Clock clock = *io.clock;
  const Dims& extent = operands.activity.extent();
  const Index row_length = extent.x * extent.f;
  const Dims runs{extent.n, extent.z, extent.y, 1, ceil_div(row_length, longest_run)};
  // One task per stretch of runs, so that the threads seldom meet at the monitor.
  constexpr Index runs_per_task = 32;
  parallel_for(
      ceil_div(runs.count(), runs_per_task), runs_per_task * std::min(row_length, longest_run), [&](Index task) {
        Tally total;
        for (Index run = task * runs_per_task; run < std::min((task + 1) * runs_per_task, runs.count()); ++run) {
          const Dims at = unravel(run, runs);
          const Index start = at.f * longest_run;
          const Index neuron = (at.z * extent.y + at.y) * row_length + start;
          const Tally tally = update_run(op.neuron, operands, at.n * extent.per_sample() + neuron,
                                         static_cast<int>(std::min(longest_run, row_length - start)),
                                         {clock.sample_step, clock.first_sample + at.n, neuron},
                                         &operands.activity[{at.n, at.z, at.y, 0, 0}] + start);
          total = {total.active + (at.n < clock.live_batch ? tally.active : 0), total.nans | tally.nans};
        }
        std::atomic_ref(operands.monitor->active) += total.active;
        if (std::uint64_t none = 0; total.nans != 0) {
          std::atomic_ref(operands.monitor->first_nan_step).compare_exchange_strong(none, clock.step + 1);
        }
      });
}

template <class... Neurons>
void add_all(KernelTable& table, NeuronList<Neurons...> /*list*/) {
  (table.add_direct<Update<Neurons>>(reference_route, update<Neurons>), ...);
}

}  // namespace

void add_update_kernels(KernelTable& table) { add_all(table, BuiltInNeurons{}); }

}  // namespace gsyn::cpu
