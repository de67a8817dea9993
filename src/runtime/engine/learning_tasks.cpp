#include <set>

#include "compute/ops/normalise.hpp"
#include "runtime/engine/tasks.hpp"

namespace gsyn {

bool needs_whole_weights(const AnyOp& normaliser, const ConnectionTiles& tiles) {
  if (tiles.slice.cut.none()) return false;
  if (!normaliser.is<Normalise>()) return true;
  // A slice has whole rows or, where the ranks' results add up, whole columns.
  const auto& op = normaliser.as<Normalise>();
  return op.kind != Normalise::Kind::non_negative && op.per_wide != tiles.partial.any();
}

Tasks normalising_tasks(const Connection& c, const ConnectionPlacement& placed) {
  const Operand& whole = placed.whole_weights;
  Tasks tasks;
  for (const AnyOp& op : c.normalisers) tasks.push_back({op, {}, {whole.buffer ? whole : placed.weights}});
  if (whole.buffer) {
    const WeightSlice& slice = c.tiles.slice;
    const Operand own = placed.weights.with(Layout::nhwc(slice.extent));
    const Operand within = whole.with(Layout::nhwc(slice.axes).crop(slice.corner, slice.extent));
    tasks.insert(tasks.begin(),
                 {{Fill{0}, {}, {whole}}, {Copy{}, {own}, {within}}, sum_over_ranks(whole, slice.cut).front()});
    tasks.push_back({Copy{}, {within}, {own}});
  }
  for (Task& task : tasks) task.owner = &c;
  return tasks;
}

Tasks tasks_before_learning(const Model& model, const Connection& c, const ConnectionPlacement& placed) {
  Tasks tasks;
  for (const Index period : std::set{restart_period(model, c.pre), restart_period(model, c.post)}) {
    for (std::size_t i = 0; i < c.learning->arrays.size() && period > 0; ++i) {
      if (!c.learning->arrays[i].restarts) continue;
      tasks.push_back(
          {Fill{0}, {}, {placed.learning[Learning::first_array + i]}, {}, {}, Schedule::first_of(period), &c});
    }
  }
  if (placed.fleeting_pre.buffer) {
    tasks.push_back(
        {Copy{}, {placed.fleeting_pre}, {placed.learning[Learning::pre]}, {}, {}, c.learning->watches(), &c});
  }
  return tasks;
}

Tasks learning_tasks(const Connection& c, const ConnectionPlacement& placed) {
  const Learning& learning = *c.learning;
  Tasks tasks;
  const auto add = [&](const Learning::Work& work, Schedule when) {
    Task& task = tasks.emplace_back(Task{work.op, {}, {}, work.blend, {}, when, &c});
    for (const std::size_t operand : work.inputs) task.inputs.push_back(placed.learning[operand]);
    for (const std::size_t operand : work.outputs) task.outputs.push_back(placed.learning[operand]);
  };
  for (const Learning::Work& work : learning.watch) add(work, learning.watches());
  if (learning.teaches) return tasks;
  const auto add_to_update = [&](const Tasks& more) {
    for (Task task : more) {
      task.when = learning.changes;
      task.owner = &c;
      tasks.push_back(std::move(task));
    }
  };
  for (std::size_t i = 0; i < learning.arrays.size(); ++i) {
    if (learning.arrays[i].kind == Learning::Array::Kind::changes)
      add_to_update(sum_over_ranks(placed.learning[Learning::first_array + i], c.tiles.summed));
  }
  for (const Learning::Work& work : learning.update) add(work, learning.changes);
  add_to_update(normalising_tasks(c, placed));
  const auto writes_weights = [&placed](const Task& task) { return task.outputs[0].buffer == placed.weights.buffer; };
  std::find_if(tasks.rbegin(), tasks.rend(), writes_weights)->changes_weights = true;
  return tasks;
}

Tasks following_tasks(const Model& model, const Placement& placement, std::size_t stage, const Strategy& strategy) {
  Tasks copying;
  Tasks normalising;
  for (std::size_t i = 0; i < model.connections.size(); ++i) {
    const Connection& c = model.connections[i];
    const Connection& learner = model.learner_of(c);
    if (!learner.learning || strategy.layers[learner.post].stage != stage) continue;
    Task task{Copy{}, {}, {}, {}, {}, learner.learning->changes, &c, true};
    if (c.copies) {
      Task& copy = copying.emplace_back(task);
      copy.inputs = {placement.connections[*c.copies].weights};
      copy.outputs = {placement.connections[i].weights};
    }
    if (!c.patch_normalising) continue;
    NormalisePatches op{c.patch_normalising->rule, {}, {}};
    for (const std::size_t member : c.patch_normalising->members) {
      op.orders.push_back(*model.connections[member].patch_order);
      op.families.push_back(c.patch_normalising->sets_apart ? model.connections[member].set : 0);
      task.outputs.push_back(placement.connections[member].weights);
    }
    task.op = op;
    // The members of a group that learn together are normalised once.
    const auto is_same = [&task](const Task& other) {
      return other.when == task.when &&
             std::ranges::equal(other.outputs, task.outputs, {}, &Operand::buffer, &Operand::buffer);
    };
    if (std::ranges::none_of(normalising, is_same)) normalising.push_back(task);
  }
  copying.insert(copying.end(), normalising.begin(), normalising.end());
  return copying;
}

}  // namespace gsyn
