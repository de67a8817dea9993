// A rule becomes edges from its two sides, and Assigns at the end of its post layer's step.

#include "compiler/graph/exchange.hpp"
#include "compiler/lowering/lowering.hpp"
#include "compute/ops/traits.hpp"

namespace gsyn {
namespace {

// A rank's slice has whole rows or, where the ranks' results add up, whole columns.
bool needs_whole_weights(const AnyOp& normaliser, const ConnectionTiles& tiles) {
  const OpTraits traits = traits_of(normaliser);
  return tiles.slice.cut.any() &&
         !(tiles.partial.any() ? traits.normalises_columns_apart : traits.normalises_rows_apart);
}

Tasks normalising_tasks(const Connection& c, const ConnectionArrays& arrays) {
  const Operand& whole = arrays.whole_weights;
  Tasks tasks;
  for (const AnyOp& op : c.normalisers) tasks.push_back({op, {}, {whole.buffer ? whole : arrays.weights}});
  if (!whole.buffer) return tasks;
  const WeightSlice& slice = c.tiles.slice;
  const Operand own = arrays.weights.with(Layout::nhwc(slice.extent));
  const Operand within = whole.with(Layout::nhwc(slice.axes).crop(slice.corner, slice.extent));
  tasks.insert(tasks.begin(),
               {{Fill{0}, {}, {whole}}, {Copy{}, {own}, {within}}, sum_over_ranks(whole, slice.cut).front()});
  tasks.push_back({Copy{}, {within}, {own}});
  return tasks;
}

void read_sides(Lowering& lowering, std::size_t i) {
  const Model& model = lowering.model;
  const Connection& c = model.connections[i];
  const Learning& learning = *c.learning;
  Graph& graph = lowering.graph;
  std::vector<Operand>& operands = graph.connections[i].learning;
  const Schedule when = learning.watches();
  const Index age = learning.pre_age.value_or(age_of(model, c));
  graph.streams[c.pre].past_steps = std::max(graph.streams[c.pre].past_steps, age);
  if (!c.silent && !learning.pre_age && c.delay == 0 && age == 1) {
    // A copy costs less than a history, which would take the activity of every step.
    operands[Learning::pre] = graph.buffers.add_tensor(graph.connections[i].read, c);
    const Task copy{Copy{}, {lowering.read_pre(i, age, Moment::before_deliveries, when)}, {operands[Learning::pre]}};
    graph.assigns.push_back({c.post, Moment::before_deliveries, on_behalf(c, {copy}, when)});
  } else {
    operands[Learning::pre] = lowering.read_pre(i, age, Moment::end, when);
  }
  operands[Learning::post] =
      lowering.read({c.post, c.post, &c, 0, {}, Moment::end, when, c.tiles.writes}, c.tiles.partial_sums);
  if (learning.reward_layer)
    operands[Learning::reward] = lowering.read({*learning.reward_layer, c.post, &c, 0, {}, Moment::end, when});
}

Tasks tasks_of(const std::vector<Learning::Work>& works, const std::vector<Operand>& operands) {
  Tasks tasks;
  for (const Learning::Work& work : works) {
    Task& task = tasks.emplace_back(Task{work.op, {}, {}, work.blend});
    for (const std::size_t operand : work.inputs) task.inputs.push_back(operands[operand]);
    for (const std::size_t operand : work.outputs) task.outputs.push_back(operands[operand]);
  }
  return tasks;
}

Tasks changing_tasks(const Connection& c, const ConnectionArrays& arrays) {
  const Learning& learning = *c.learning;
  Tasks tasks;
  for (std::size_t i = 0; i < learning.arrays.size(); ++i) {
    if (learning.arrays[i].kind == Learning::Array::Kind::changes)
      append(tasks, sum_over_ranks(arrays.learning[Learning::first_array + i], c.tiles.summed));
  }
  append(tasks, tasks_of(learning.update, arrays.learning));
  append(tasks, normalising_tasks(c, arrays));
  const auto writes_weights = [&arrays](const Task& task) { return task.outputs[0].buffer == arrays.weights.buffer; };
  std::find_if(tasks.rbegin(), tasks.rend(), writes_weights)->changes_weights = true;
  return on_behalf(c, tasks, learning.changes);
}

void lower_rule(Lowering& lowering, std::size_t i) {
  const Model& model = lowering.model;
  const Connection& c = model.connections[i];
  const Learning& learning = *c.learning;
  Graph& graph = lowering.graph;
  ConnectionArrays& arrays = graph.connections[i];
  // A clone that teaches has only the arrays of its two sides.
  for (std::size_t operand = Learning::weights; operand < arrays.learning.size(); ++operand) {
    if (!arrays.learning[operand].buffer)
      arrays.learning[operand] = graph.connections[model.owner_of(i)].learning[operand];
  }
  read_sides(lowering, i);
  Tasks clears;
  for (std::size_t a = 0; a < learning.arrays.size(); ++a) {
    if (learning.arrays[a].restarts) clears.push_back({Fill{0}, {}, {arrays.learning[Learning::first_array + a]}});
  }
  Restarts restarts;
  for (const std::size_t layer : {c.pre, c.post}) restarts.add(restart_period(model, layer));
  lowering.at_restarts(c.post, restarts, clears, c);
  Tasks tasks = on_behalf(c, tasks_of(learning.watch, arrays.learning), learning.watches());
  if (!learning.teaches) append(tasks, changing_tasks(c, arrays));
  graph.assigns.push_back({c.post, Moment::end, std::move(tasks)});
}

void lower_weight_update(Lowering& lowering, const WeightUpdate& update) {
  Graph& graph = lowering.graph;
  const Connection& learner = lowering.model.connections[update.learner];
  Task task{update.op, {}, {}};
  for (const std::size_t i : update.inputs) task.inputs.push_back(graph.connections[i].weights);
  for (const std::size_t i : update.outputs) task.outputs.push_back(graph.connections[i].weights);
  task.changes_weights = true;
  graph.assigns.push_back({learner.post, Moment::end,
                           on_behalf(lowering.model.connections[update.owner], {task}, learner.learning->changes)});
}

}  // namespace

void add_learning_arrays(Lowering& lowering, std::size_t i) {
  const Model& model = lowering.model;
  const Connection& c = model.connections[i];
  Buffers& buffers = lowering.graph.buffers;
  ConnectionArrays& arrays = lowering.graph.connections[i];
  if (std::ranges::any_of(c.normalisers, [&c](const AnyOp& op) { return needs_whole_weights(op, c.tiles); }))
    arrays.whole_weights = buffers.add_tensor(c.tiles.slice.whole.extent, c);
  append(lowering.graph.setup, on_behalf(c, normalising_tasks(c, arrays)));
  if (!c.learning) return;
  arrays.learning = {{}, {}, {}, {}, arrays.weights};
  for (const Learning::Array& array : c.learning->arrays) {
    using Kind = Learning::Array::Kind;
    const bool is_of_side = array.kind == Kind::pre || array.kind == Kind::post;
    Dims extent = arrays.weights.layout.extent;
    if (is_of_side)
      extent = array.kind == Kind::pre ? arrays.read : c.tiles.partial_sums.around(model.extent_of(c.post));
    if (array.kind == Kind::element_changes) extent.n = checked_count(std::array{extent.n, model.simulation.batch});
    if (c.learning->teaches && !is_of_side) {
      arrays.learning.emplace_back();
    } else {
      arrays.learning.push_back(array.start ? buffers.add_weights(*array.start, c) : buffers.add_tensor(extent, c));
    }
  }
}

void lower_learning(Lowering& lowering, std::span<const std::size_t> connections) {
  for (const bool teaches : {true, false}) {
    for (const std::size_t i : connections) {
      const std::optional<Learning>& learning = lowering.model.connections[i].learning;
      if (learning && learning->teaches == teaches) lower_rule(lowering, i);
    }
  }
  for (const WeightUpdate& update : lowering.model.weight_updates) lower_weight_update(lowering, update);
}

}  // namespace gsyn
