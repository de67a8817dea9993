// A rule becomes edges from its two sides, and Assigns at the end of its post layer's step.

#include "compiler/graph/exchange.hpp"
#include "compiler/lowering/lowering.hpp"
#include "compute/ops/traits.hpp"
#include "model/layer_graph.hpp"

namespace gsyn {
namespace {

// A rank's slice has whole rows or, where the ranks' results add up, whole columns.
bool needs_whole_weights(const AnyOp& normaliser, const ConnectionTiles& tiles) {
  const OpTraits traits = traits_of(normaliser);
  return tiles.slice.cut.any() &&
         !(tiles.partial.any() ? traits.normalises_columns_apart : traits.normalises_rows_apart);
}

Tasks normalising_tasks(Lowering& lowering, std::size_t i) {
  const Connection& c = lowering.model.connections[i];
  const ConnectionArrays& arrays = lowering.graph.connections[i];
  const Operand& whole = arrays.whole_weights;
  Tasks tasks;
  for (const AnyOp& op : c.normalisers) {
    Task task{op, {}, {whole.buffer ? whole : arrays.weights}};
    const OpTraits traits = traits_of(op);
    if (traits.normalises_by_post) task.inputs = {lowering.table_of(i, *traits.normalises_by_post)};
    if (const SplitAxes cut = c.tiles.slice.cut; traits.normalises_by_post == false && cut.any()) {
      const OpTraits::Halves halves =
          traits.across_tiles(lowering.model.coords.index(cut), lowering.model.coords.count(cut));
      const Layout doubles = Layout::nhwc({1, 1, 1, 1, halves.doubles}, ElementType::float64);
      const Operand sums{lowering.graph.buffers.add(doubles.bytes(), &c), doubles};
      task = {halves.measure, task.inputs, {arrays.weights, sums}};
      append(tasks, {task, message(SumOverRanks{cut, doubles.bytes(), true}, sums)});
      task.op = halves.scale;
    }
    tasks.push_back(task);
  }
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

Tasks tasks_of(Lowering& lowering, std::size_t i, const std::vector<Learning::Work>& works, const Schedule& when) {
  const Connection& c = lowering.model.connections[i];
  const auto operand_of = [&](std::size_t operand) {
    const bool is_table = operand == Learning::by_pre || operand == Learning::by_post;
    return is_table ? lowering.table_of(i, operand == Learning::by_post)
                    : lowering.graph.connections[i].learning[operand];
  };
  Tasks tasks;
  for (const Learning::Work& work : works) {
    Task& task =
        tasks.emplace_back(Task{work.op, {}, {}, work.blend, work.waits_for_change ? c.learning->changes : when, &c});
    std::ranges::transform(work.inputs, std::back_inserter(task.inputs), operand_of);
    std::ranges::transform(work.outputs, std::back_inserter(task.outputs), operand_of);
    if (lowering.graph.connections[i].history.buffer) task.draw_schedule = c.draw_schedule;
  }
  return tasks;
}

Tasks changing_tasks(Lowering& lowering, std::size_t i) {
  const Connection& c = lowering.model.connections[i];
  const ConnectionArrays& arrays = lowering.graph.connections[i];
  const Learning& learning = *c.learning;
  Tasks tasks;
  for (std::size_t a = 0; a < learning.arrays.size(); ++a) {
    if (learning.arrays[a].kind == Learning::Array::Kind::changes)
      append(tasks, sum_over_ranks(arrays.learning[Learning::first_array + a], c.tiles.summed));
  }
  append(tasks, tasks_of(lowering, i, learning.update, {}));
  append(tasks, normalising_tasks(lowering, i));
  const auto writes_weights = [&arrays](const Task& task) { return task.outputs[0].buffer == arrays.weights.buffer; };
  if (const auto last = std::find_if(tasks.rbegin(), tasks.rend(), writes_weights); last != tasks.rend())
    last->changes_weights = true;
  return tasks;
}

Dims array_extent(const Model& model, const Connection& c, const ConnectionArrays& arrays, Learning::Array::Kind kind) {
  using Kind = Learning::Array::Kind;
  const bool of_pre = kind == Kind::pre || kind == Kind::pre_history || kind == Kind::pre_traces;
  const Dims side = of_pre ? arrays.read : c.tiles.partial_sums.around(model.extent_of(c.post));
  const ActivityHistory history = ActivityHistory::of(side, of_pre ? synapse_delays(c).second : 0);
  const auto times = [](Index count, Dims extent) {
    extent.n = checked_count(std::array{count, extent.n});
    return extent;
  };
  if (kind == Kind::pre || kind == Kind::post) return side;
  if (kind == Kind::pre_history || kind == Kind::post_history) return extent_of(history);
  if (kind == Kind::pre_traces || kind == Kind::post_traces) return times(history.slots, side);
  return times(kind == Kind::weights || kind == Kind::changes ? 1 : model.simulation.batch,
               arrays.weights.layout.extent);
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
  if (!learning.watch.empty()) read_sides(lowering, i);
  Tasks starts;
  for (std::size_t a = 0; a < learning.arrays.size(); ++a) {
    const Learning::Array& array = learning.arrays[a];
    const Task start{Fill{array.start_value}, {}, {arrays.learning[Learning::first_array + a]}};
    if (array.start_value != 0) graph.setup.push_back(start);
    if (array.restarts) starts.push_back(start);
    if (array.kind == Learning::Array::Kind::pre_history) lowering.at_restarts(c.post, c.restarts, {start}, c);
  }
  Restarts restarts;
  for (const std::size_t layer : {c.pre, c.post}) restarts.add(restart_period(model, layer));
  lowering.at_restarts(c.post, restarts, starts, c);
  if (learning.takes_elements_in_turn && c.tiles.summed.any())
    throw InputError(
        "its statements change w for one batch element after another, so ranks cannot share out the batch");
  const bool at_once =
      learning.at_once && learning.changes == Schedule{} && c.normalisers.empty() && c.tiles.summed.none();
  std::vector<Learning::Work> watch = learning.watch;
  if (at_once) watch.back() = *learning.at_once;
  Tasks tasks = tasks_of(lowering, i, watch, learning.watches());
  if (!learning.teaches)
    append(tasks, on_behalf(c, changing_tasks(lowering, i), at_once ? Schedule::holding(0) : learning.changes));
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
  append(lowering.graph.setup, on_behalf(c, normalising_tasks(lowering, i)));
  if (!c.learning) return;
  arrays.learning = {{}, {}, {}, {}, arrays.weights, {}, {}, arrays.history};
  for (const Learning::Array& array : c.learning->arrays) {
    using Kind = Learning::Array::Kind;
    const bool is_of_side = array.kind == Kind::pre || array.kind == Kind::post;
    const Dims extent = array_extent(model, c, arrays, array.kind);
    if (c.learning->teaches && !is_of_side) {
      arrays.learning.emplace_back();
    } else {
      arrays.learning.push_back(array.start ? buffers.add_weights(*array.start, c) : buffers.add_tensor(extent, c));
    }
  }
}

Tasks tasks_before_delivery(Lowering& lowering, std::size_t i) {
  const std::optional<Learning>& learning = lowering.model.connections[i].learning;
  return learning ? tasks_of(lowering, i, learning->before_delivery, {}) : Tasks{};
}

void lower_learning(Lowering& lowering, std::span<const std::size_t> connections) {
  for (const bool teaches : {true, false}) {
    for (const std::size_t i : connections) {
      const std::optional<Learning>& learning = lowering.model.connections[i].learning;
      const Connection& c = lowering.model.connections[i];
      if (learning && learning->teaches == teaches)
        with_location(c.location, quote(c.name), [&] { lower_rule(lowering, i); });
    }
  }
  for (const WeightUpdate& update : lowering.model.weight_updates) lower_weight_update(lowering, update);
}

}  // namespace gsyn
