#include "compiler/graph/graph.hpp"

namespace gsyn {

Index Windows::start(Index step) const {
  Index last_cut = 0;
  for (const Index cut : cuts) last_cut = std::max(last_cut, step / cut * cut);
  return step - (step - last_cut) % steps;
}

Index Windows::end(Index step) const {
  Index end = start(step) + launched_steps();
  for (const Index cut : cuts) end = std::min(end, round_up(step + 1, cut));
  return end;
}

Index Windows::chunk_end(Index step, Index length) const {
  if (steps == 1) return step + length;
  Index last = end(step);
  while (end(last) <= step + length) last = end(last);
  return last;
}

ValueType Graph::type_of(const Edge& edge) const {
  const Stream& stream = streams[edge.stream];
  const bool stays = !edge.reads_border || stream.border.value == 0 ||
                     (stream.border.value == 1 && stream.type == ValueType::spikes());
  return stays ? stream.type : ValueType{};
}

Operand Graph::locate(const Operand& operand) const {
  Operand found = operand;
  if (const std::optional<Port>& port = operand.port) {
    if (port->kind == Port::Kind::edge) {
      const Edge& edge = edges[port->node];
      const Store& store = stores[edge.store.value()];
      found = is_packed(edge.storage) ? store.packed : store.values;
    } else if (port->kind == Port::Kind::activity) {
      found = stores[port->node].values;
    } else if (port->kind == Port::Kind::channel) {
      found = scans[port->node].channels[port->index];
    } else {
      const Scan& scan = scans[port->node];
      found = scan.traces[port->index].buffer ? scan.traces[port->index] : scan.states[port->index];
    }
    if (found.buffer) found = found.crop(port->origin, operand.layout.extent);
  }
  if (!found.buffer || buffers[*found.buffer].frames == 1) found.layout.frame = 0;
  return found;
}

Operand Graph::values_of(const TrainedArray& array) const {
  if (array.of_layer) return layers[array.part].trained[array.index];
  const ConnectionArrays& own = connections[array.part];
  const std::size_t first_parameter = own.weights.buffer ? 1 : 0;
  if (array.index < first_parameter) return own.weights;
  return array.index - first_parameter < own.parameters.size() ? own.parameters[array.index - first_parameter]
                                                               : own.bias;
}

std::vector<ScanUses> ScanUses::of(const Graph& graph) {
  std::vector<ScanUses> uses(graph.scans.size());
  for (ScanId i = 0; i < uses.size(); ++i)
    uses[i].channels = uses[i].written_channels = std::vector<bool>(graph.scans[i].channels.size());
  for (EdgeId i = 0; i < graph.edges.size(); ++i) uses[graph.edges[i].stream].edges.push_back(i);
  for (DeliverId i = 0; i < graph.delivers.size(); ++i)
    uses[graph.edges[graph.delivers[i].edge].stream].outgoing.push_back(i);
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) uses[graph.inputs[i].scan].input = i;
  const auto note = [&uses](const Operand& operand) {
    if (!operand.port) return;
    if (operand.port->kind == Port::Kind::activity) uses[operand.port->node].values_named = true;
    if (operand.port->kind == Port::Kind::channel) uses[operand.port->node].channels[operand.port->index] = true;
  };
  for (const Record& record : graph.records) note(record.source);
  for (const Assign& assign : graph.assigns) {
    ScanUses& own = uses[assign.scan];
    own.has_assigns |= assign.moment == Moment::before_update || assign.moment == Moment::after_update;
    own.changes_activity |= assign.moment == Moment::after_update;
    for (const Task& task : assign.tasks) {
      std::ranges::for_each(task.inputs, note);
      for (const Operand& output : task.outputs) {
        note(output);
        if (output.port && output.port->kind == Port::Kind::channel) own.written_channels[output.port->index] = true;
      }
    }
  }
  return uses;
}

}  // namespace gsyn
