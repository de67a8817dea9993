#include "compiler/graph/updates.hpp"

#include "compute/ops/count_spikes.hpp"
#include "compute/ops/join_spikes.hpp"
#include "compute/ops/traits.hpp"

namespace gsyn {
namespace {

// A scan whose type is not real has only slices, or none.
bool joins(const Graph& graph, ScanId i) {
  const std::vector<DeliverId>& incoming = graph.scans[i].incoming;
  return !incoming.empty() && traits_of(graph.delivers[incoming[0]].task.op).copied_features;
}

}  // namespace

Task update_task(const Graph& graph, ScanId i) {
  const Scan& scan = graph.scans[i];
  const Dims& extent = graph.streams[i].extent;
  Task task{scan.update, {}, {Operand::of({Port::Kind::activity, i}, extent), scan.monitor}, {}, scan.when, scan.owner};
  for (std::size_t c = 0; c < scan.channels.size(); ++c)
    task.inputs.push_back(Operand::of({Port::Kind::channel, i, c}, extent));
  append(task.inputs, scan.parameters);
  append(task.outputs, scan.states);
  task.draw_schedule = scan.draw_schedule;
  return task;
}

std::size_t most_counted(const Graph& graph, ScanId i) {
  return joins(graph, i) ? JoinSpikes::most_parts : CountSpikes::most_terms;
}

AnyOp counting_op(const Graph& graph, ScanId i, std::span<const std::pair<DeliverId, Storage>> delivers) {
  const Storage own = graph.streams[i].type.packing();
  if (delivers.empty()) return CountSpikes{{CountSpikes::Term{}}, own};
  JoinSpikes join{{}, own};
  CountSpikes count{{}, own};
  for (const auto& [id, storage] : delivers) {
    const OpTraits traits = traits_of(graph.delivers[id].task.op);
    if (traits.copied_features) join.parts.push_back({*traits.copied_features, storage});
    if (traits.pooling)
      count.terms.push_back({traits.pooling->window, traits.pooling->mode == Pool::Mode::max, storage});
  }
  return joins(graph, i) ? AnyOp(join) : count;
}

FusedUpdate fused_update_of(const Graph& graph, ScanId i, std::optional<DeliverId> product,
                            std::optional<DeliverId> pooling) {
  const Scan& scan = graph.scans[graph.neurons_of(i, pooling)];
  FusedUpdate op{scan.update};
  if (product) {
    op.delivery = graph.delivers[*product].task.op;
    op.channel = graph.delivers[*product].channel;
  }
  if (pooling) {
    const Deliver& deliver = graph.delivers[*pooling];
    const Pool& pool = deliver.pooling->pool;
    op.pool = pool.window.kernel();
    const auto gain = static_cast<float>(deliver.scale() / static_cast<double>(deliver.pooling->divisor));
    if (graph.scans[i].relays) op.channel_pooling = {pool.mode == Pool::Mode::max, gain};
  }
  op.starts = scan.start_values.value_or(std::vector<float>{});
  if (scan.start_values && scan.restarts.periods().size() == 1) op.sample_steps = scan.restarts.grid();
  return op;
}

}  // namespace gsyn
