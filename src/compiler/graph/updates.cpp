#include "compiler/graph/updates.hpp"

namespace gsyn {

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

FusedUpdate fused_update_of(const Graph& graph, ScanId i, std::optional<DeliverId> product,
                            std::optional<DeliverId> pooling) {
  const Scan& scan = graph.scans[i];
  FusedUpdate op{scan.update};
  if (product) {
    op.delivery = graph.delivers[*product].task.op;
    op.channel = graph.delivers[*product].channel;
  }
  if (pooling) op.pool = graph.delivers[*pooling].pooling->pool.window.kernel();
  op.starts = scan.start_values.value_or(std::vector<float>{});
  if (scan.start_values && scan.restarts.periods().size() == 1) op.sample_steps = scan.restarts.grid();
  return op;
}

}  // namespace gsyn
