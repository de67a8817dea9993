// The tasks of a layer that is fused with nothing.

#include "compute/ops/movement.hpp"
#include "runtime/engine/tasks.hpp"

namespace gsyn {

Operand array_of(const Model& model, const Placement& placement, std::size_t part, const Variable& variable) {
  const std::size_t index = variable.index;
  if (variable.kind == Variable::Kind::weights)
    return index == 0 ? placement.connections[part].weights : placement.connections[part].learning[index];
  const LayerPlacement& layer = placement.layers[part];
  switch (variable.kind) {
    case Variable::Kind::state:
      return layer.traces[index].buffer ? layer.traces[index] : layer.states[index];
    case Variable::Kind::channel:
      return layer.channels[index];
    case Variable::Kind::parameter:
      return layer.parameters[index];
    case Variable::Kind::time_scale: {
      const Operand& scales = layer.parameters[model.layers[part].dynamics.adaptive_step->parameter];
      return scales.with(scales.layout.broadcast(model.extent_of(part)));
    }
    default:
      return layer.activity;
  }
}

Tasks glance_tasks(const Model& model, const Plan& plan, std::size_t layer, bool after, bool in_step_zero) {
  Tasks tasks;
  for (const InputEdge& edge : model.layers[layer].dynamics.input_edges) {
    if ((edge.to.kind == Variable::Kind::activity) != after || (in_step_zero && !edge.in_step_zero)) continue;
    const Schedule when = edge.when == Schedule{} ? model.layers[layer].updates : edge.when;
    Task& task = tasks.emplace_back(
        Task{edge.op, {}, {array_of(model, *plan.placement, layer, edge.to)}, {}, {}, when, &model.layers[layer]});
    if (edge.layer) task.inputs = {array_of(model, *plan.placement, *edge.layer, edge.from)};
  }
  return tasks;
}

Task update_task(const Model& model, const LayerPlacement& placed, std::size_t layer) {
  Task task{model.layers[layer].dynamics.update, placed.channels, {placed.activity, placed.monitor}};
  task.inputs.insert(task.inputs.end(), placed.parameters.begin(), placed.parameters.end());
  task.outputs.insert(task.outputs.end(), placed.states.begin(), placed.states.end());
  task.draw_schedule = model.layers[layer].draw_schedule;
  return task;
}

Task start_task(const Model& model, const Placement& placement, std::size_t layer, std::size_t state,
                const Operand& target) {
  const Operand& values = placement.layers[layer].starts[state];
  if (!values.buffer) return {Fill{model.layers[layer].dynamics.starts[state].uniform}, {}, {target}};
  const Shape& shape = model.layers[layer].shape;
  const Layout given = Layout::nhwc(shape.batched(values.layout.extent.count() / shape.neurons()));
  return {Copy{}, {values.with(given.broadcast(model.extent_of(layer)))}, {target}};
}

Tasks opening_tasks(const Model& model, const Plan& plan, std::size_t layer) {
  const Dynamics& dynamics = model.layers[layer].dynamics;
  const InitialOutput& initial = dynamics.initial;
  const LayerPlacement& placed = plan.placement->layers[layer];
  Tasks tasks = glance_tasks(model, plan, layer, false, true);
  if (placed.feed) tasks.push_back({Copy{}, {plan.feeds[*placed.feed].first_slot}, {placed.channels[0]}});
  if (placed.fed.buffer) tasks.push_back({Copy{}, {placed.fed}, {placed.channels[0]}, {dynamics.source->fed_scale, 0}});
  if (initial.kind == InitialOutput::Kind::shows_start) {
    if (placed.shown_start.buffer) tasks.push_back(start_task(model, *plan.placement, layer, 0, placed.shown_start));
    Task& show = tasks.emplace_back(Task{initial.transfer,
                                         {placed.states.empty() ? placed.shown_start : placed.states[0], {}},
                                         {placed.activity, placed.monitor}});
    for (const std::size_t parameter : initial.parameters) show.inputs.push_back(placed.parameters[parameter]);
    if (initial.state) tasks.push_back({Copy{}, {placed.activity}, {placed.states[*initial.state]}});
  } else {
    tasks.push_back(update_task(model, placed, layer));
  }
  const Tasks after = glance_tasks(model, plan, layer, true, true);
  tasks.insert(tasks.end(), after.begin(), after.end());
  return tasks;
}

}  // namespace gsyn
