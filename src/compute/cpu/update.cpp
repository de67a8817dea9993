#include "compute/cpu/kernels.hpp"
#include "compute/cpu/neurons/neuron_code.hpp"
#include "compute/cpu/parallel.hpp"
#include "compute/cpu/vectors.hpp"

namespace gsyn::cpu {
namespace {

void update(const NeuronCode& code, const Binding& io) {
  const View<float> activity = io.output(0);
  Monitor& monitor = *io.output<Monitor>(1).data();
  const Clock clock = *io.clock;
  const Dims& extent = activity.extent();
  const Index row_length = extent.x * extent.f;
  const Dims rows{extent.n, extent.z, extent.y, 1, 1};
  const Index runs_per_row = ceil_div(row_length, Run::longest);
  const Index runs = rows.count() * runs_per_row;
  const auto update_row = [&](Neurons& neurons, Index row, Range own_runs) {
    const Dims at = unravel(row, rows);
    Index active = 0;
    for (Index start = own_runs.begin * Run::longest; start < own_runs.end * Run::longest; start += Run::longest) {
      const Index first = row * row_length + start;
      for (std::size_t c = 0; c < neurons.channels().size(); ++c)
        neurons.channels()[c] = io.inputs[c].buffer == nullptr ? nullptr : io.inputs[c].as<float>().data() + first;
      for (std::size_t s = 0; s < neurons.states().size(); ++s)
        neurons.states()[s] = io.outputs[Update::first_state + s].as<float>().data() + first;
      const auto count = static_cast<int>(std::min(Run::longest, row_length - start));
      float* out = &activity[at] + start;
      neurons.update(clock, at.n, first - at.n * extent.per_sample(), count, out, monitor);
      active += count_active(out, count);
    }
    return at.n < clock.live_batch ? active : 0;
  };
  // One task per stretch of runs, so that the threads seldom meet at the monitor.
  const Index per_task = std::max<Index>(4096 / std::min(row_length, Run::longest), 1);
  const Index cost = per_task * std::min(row_length, Run::longest) * code.weight();
  parallel_for(ceil_div(runs, per_task), cost, [&, lanes = vector_lanes()](Index task) {
    Neurons neurons(code, io, code.op().general->channel_count, extent);
    Index active = 0;
    with_vectors(lanes, [&](auto /*lanes*/) {
      for (Index run = task * per_task, end = std::min(run + per_task, runs); run < end;) {
        const Range own{run % runs_per_row, std::min(runs_per_row, run % runs_per_row + end - run)};
        active += update_row(neurons, run / runs_per_row, own);
        run += own.size();
      }
    });
    std::atomic_ref(monitor.active) += active;
  });
}

}  // namespace

void add_update_kernels(KernelTable& table) {
  table.add<Update>(reference_route, [](const Update& op, const Signature& /*signature*/) {
    Kernel kernel;
    NeuronCode::attach(kernel, op, update);
    return kernel;
  });
}

}  // namespace gsyn::cpu
