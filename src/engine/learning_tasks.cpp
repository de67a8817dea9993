#include <set>

#include "engine/tasks.hpp"

namespace gsyn {

Tasks normalising_tasks(const Connection& c, const ConnectionPlacement& placed) {
  Tasks tasks;
  for (const AnyOp& op : c.normalisers)
    tasks.push_back({.op = op, .inputs = {}, .outputs = {placed.weights}, .owner = &c});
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
  for (const Learning::Work& work : learning.update) add(work, learning.period);
  for (const AnyOp& op : c.normalisers) add({op, {}, {Learning::weights}}, learning.period);
  tasks.back().changes_weights = true;
  return tasks;
}

}  // namespace gsyn
