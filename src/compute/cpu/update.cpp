#include "compute/cpu/kernels.hpp"
#include "compute/cpu/update_run.hpp"
#include "compute/cpu/vectors.hpp"
#include "compute/neurons/neurons.hpp"

namespace gsyn::cpu {
namespace {

template <class Neuron>
void update(const Update<Neuron>& op, const Binding& io, Blend /*blend*/) {
  const UpdateOperands<Neuron> operands(io);
  const Clock clock = *io.clock;
  const Dims& extent = operands.activity.extent();
  const Index row_length = extent.x * extent.f;
  const Dims runs{extent.n, extent.z, extent.y, 1, ceil_div(row_length, longest_run)};
  const auto update_one = [&](const Dims& at) {
    const Index start = at.f * longest_run;
    const Index neuron = (at.z * extent.y + at.y) * row_length + start;
    const Index first = at.n * extent.per_sample() + neuron;
    Run<Neuron> arrays{operands.channels, operands.states};
    for (const float*& channel : arrays.channels) channel = channel == nullptr ? nullptr : channel + first;
    for (float*& state : arrays.states) state += first;
    return update_run(
        op.neuron, operands.settings, at.n, arrays, static_cast<int>(std::min(longest_run, row_length - start)),
        {clock.sample_step, clock.sample_of(at.n), neuron}, &operands.activity[{at.n, at.z, at.y, 0, 0}] + start);
  };
  // One task per stretch of runs, so that the threads seldom meet at the monitor.
  constexpr Index runs_per_task = 32;
  const Index cost = runs_per_task * std::min(row_length, longest_run) * std::max<Index>(Neuron::state_count, 1);
  parallel_for(ceil_div(runs.count(), runs_per_task), cost, [&, lanes = vector_lanes()](Index task) {
    Tally total;
    with_vectors(lanes, [&](auto /*lanes*/) {
      for (Index run = task * runs_per_task; run < std::min((task + 1) * runs_per_task, runs.count()); ++run) {
        const Dims at = unravel(run, runs);
        total.add(update_one(at), at.n < clock.live_batch);
      }
    });
    total.report(*operands.monitor, clock.step);
  });
}

template <class... Neurons>
void add_all(KernelTable& table, NeuronList<Neurons...> /*list*/) {
  (table.add_direct<Update<Neurons>>(reference_route, update<Neurons>), ...);
}

}  // namespace

void add_update_kernels(KernelTable& table) { add_all(table, BuiltInNeurons{}); }

}  // namespace gsyn::cpu
