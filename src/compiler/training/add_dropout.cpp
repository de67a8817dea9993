#include "compiler/passes/passes.hpp"
#include "compiler/training/passes.hpp"

namespace gsyn {

void add_dropout(Unrolling& unrolling) {
  using equations::Op;
  Graph& graph = unrolling.graph;
  infer_types(graph, unrolling.target);
  for (const ScanId i : by_phase(graph)) {
    const auto found = unrolling.training.dropout.find(i);
    if (found == unrolling.training.dropout.end()) continue;
    Scan& scan = graph.scans[i];
    Update update = unrolling.update_of(i);
    equations::Step step = *update.general;
    equations::Id& activity = step.results[equations::Step::activity];
    activity = step.program.make(Op::multiply, {activity, step.program.leaf(Op::channel, step.channel_count++)});
    update.general = update.special = std::make_shared<const equations::Step>(std::move(step));
    scan.update = update;
    const std::optional<Training::Host>& host = unrolling.training.host;
    const bool by_step = host && host->masks_by_step.contains(i);
    const Operand mask = graph.layers[i].mask =
        unrolling.temporary(i, by_step ? std::optional(unrolling.sample) : std::nullopt);
    graph.buffers[*mask.buffer].is_temporary = !host;
    scan.channels.push_back(mask);
    scan.relays = scan.fires = false;
    ValueType& type = graph.streams[i].type;
    if (!type.is_real()) type = ValueType::counts(type.most, type.unit / (1 - found->second));
    infer_types(graph, unrolling.target);
  }
  graph.remarks.clear();
}

}  // namespace gsyn
