#include <set>

#include "engine/tasks.hpp"
#include "ops/normalise.hpp"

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
          {Fill{0}, {}, {placed.learning[Learning::first_array + i]}, {}, {}, Cadence::first_of(period), &c});
    }
  }
  if (placed.fleeting_pre.buffer) {
    tasks.push_back({Copy{},
                     {placed.fleeting_pre},
                     {placed.learning[Learning::pre]},
                     {},
                     {},
                     Cadence::last_of(c.learning->watch_period()),
                     &c});
  }
  return tasks;
}

Tasks learning_tasks(const Connection& c, const ConnectionPlacement& placed) {
  const Learning& learning = *c.learning;
  Tasks tasks;
  const auto add = [&](const Learning::Work& work, Index period) {
    Task& task = tasks.emplace_back(Task{work.op, {}, {}, work.blend, {}, Cadence::last_of(period), &c});
    for (const std::size_t operand : work.inputs) task.inputs.push_back(placed.learning[operand]);
    for (const std::size_t operand : work.outputs) task.outputs.push_back(placed.learning[operand]);
  };
  for (const Learning::Work& work : learning.watch) add(work, learning.watch_period());
  const auto add_to_update = [&](const Tasks& more) {
    for (Task task : more) {
      task.when = Cadence::last_of(learning.period);
      task.owner = &c;
      tasks.push_back(std::move(task));
    }
  };
  for (std::size_t i = 0; i < learning.arrays.size(); ++i) {
    if (learning.arrays[i].kind == Learning::Array::Kind::changes)
      add_to_update(sum_over_ranks(placed.learning[Learning::first_array + i], c.tiles.summed));
  }
  for (const Learning::Work& work : learning.update) add(work, learning.period);
  add_to_update(normalising_tasks(c, placed));
  const auto writes_weights = [&placed](const Task& task) { return task.outputs[0].buffer == placed.weights.buffer; };
  std::find_if(tasks.rbegin(), tasks.rend(), writes_weights)->changes_weights = true;
  return tasks;
}

}  // namespace gsyn
