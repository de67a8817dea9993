#include "compute/ops/measure.hpp"
#include "runtime/engine/tasks.hpp"

namespace gsyn {
namespace {

Task reducing(const Reduction& reduction, const LayerPlacement& layer, const Operand& source, const Operand& result) {
  Task task{reduction.op, {source}, {result}};
  for (const std::size_t parameter : reduction.parameters) task.inputs.push_back(layer.parameters[parameter]);
  return task;
}

}  // namespace

Tasks adaptive_step_tasks(const Model& model, const Placement& placement, std::size_t layer) {
  const Dynamics& dynamics = model.layers[layer].dynamics;
  const AdaptiveStep& step = *dynamics.adaptive_step;
  const LayerPlacement& placed = placement.layers[layer];
  AdaptTimeScale adapt = step.op.as<AdaptTimeScale>();
  adapt.error_lags = model.layers[step.error].phase <= model.layers[layer].phase;
  Tasks tasks{
      {Measure{}, {placement.layers[step.error].activity}, {placed.error_figures}},
      reducing(*dynamics.cost, placed, placed.activity, placed.own_figures),
      {adapt, {placed.error_figures, placed.own_figures}, {placed.parameters[step.parameter], placed.step_memory}}};
  // Only the energy is read, and that adds up over tiles.
  for (const Tasks& sums : {sum_over_ranks(placed.error_figures, model.layers[step.error].tiles.cut),
                            sum_over_ranks(placed.own_figures, model.layers[layer].tiles.cut)})
    tasks.insert(tasks.end() - 1, sums.begin(), sums.end());
  for (Task& task : tasks) task.owner = &model.layers[layer];
  return tasks;
}

Tasks tap_tasks(const Model& model, const Placement& placement, const Plan& plan, std::size_t tap, bool in_step_zero) {
  const Watch& watch = *plan.strategy.taps[tap].watch;
  const Queue& queue = plan.taps[tap];
  const TapPlacement& placed = placement.taps[tap];
  Operand source = array_of(model, placement, watch.part, watch.variable);
  // The trace of a block is still empty then.
  if (in_step_zero && watch.variable.kind == Variable::Kind::state)
    source = placement.layers[watch.part].states[watch.variable.index];
  Tasks tasks;
  // A channel that nothing writes is zero, as the queue already is.
  if (!source.buffer || !watch.shard.is_owner) return tasks;
  const auto add = [&](Task task, Schedule when) {
    task.when = when;
    task.owner = &model.probes[queue.part];
    tasks.push_back(std::move(task));
  };
  source.layout = source.layout.crop(watch.origin, watch.extent);
  if (watch.summed) {
    add({Fill{0}, {}, {placed.sums}}, Schedule::first_of(queue.when.period));
    add({Accumulate{}, {std::exchange(source, placed.sums)}, {placed.sums}}, {});
  }
  if (watch.reduction) {
    add(reducing(*watch.reduction, placement.layers[model.layer_of(watch)], source, placed.reduced), queue.when);
    source = placed.reduced;
  }
  add({in_step_zero ? AnyOp(Copy{}) : RingWrite{queue.ring()}, {source}, {queue.first_slot}}, queue.when);
  return tasks;
}

}  // namespace gsyn
