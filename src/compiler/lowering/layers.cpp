// A layer becomes a scan and its stream. Whatever else its keys ask for becomes ordinary nodes around those.

#include <fmt/core.h>

#include "compiler/graph/exchange.hpp"
#include "compiler/graph/updates.hpp"
#include "compiler/lowering/lowering.hpp"
#include "compute/ops/measure.hpp"
#include "compute/ops/traits.hpp"
#include "model/layer_graph.hpp"

namespace gsyn {
namespace {

std::vector<Operand> parameters_of(const Layer& layer, Index batch, Buffers& buffers) {
  std::vector<Operand> parameters;
  parameters.reserve(layer.dynamics.parameters.size());
  for (const std::optional<Weights>& values : layer.dynamics.parameters)
    parameters.push_back(values ? buffers.add_weights(*values, layer) : Operand{});
  const auto by_element = [&](std::size_t i) { parameters[i] = buffers.add_tensor({batch, 1, 1, 1, 1}, layer); };
  for (const InputEdge& edge : layer.dynamics.input_edges) {
    if (edge.to.kind == Variable::Kind::parameter) by_element(edge.to.index);
  }
  if (layer.dynamics.adaptive_step) by_element(layer.dynamics.adaptive_step->parameter);
  return parameters;
}

Task start_task(const Layer& layer, std::size_t state, const Operand& target, Buffers& buffers) {
  if (state >= layer.dynamics.starts.size()) return {Fill{0}, {}, {target}};
  const NeuronValues& start = layer.dynamics.starts[state];
  if (!start.by_neuron) return {Fill{start.uniform}, {}, {target}};
  const Operand values = buffers.add_weights(*start.by_neuron, layer);
  const Layout given = Layout::nhwc(layer.shape.batched(values.layout.extent.count() / layer.shape.neurons()));
  return {Copy{}, {values.with(given.broadcast(target.layout.extent))}, {target}};
}

std::optional<std::vector<float>> start_values_of(const Dynamics& dynamics) {
  std::vector<float> values(dynamics.states.size() + dynamics.low_parts.size());
  for (std::size_t s = 0; s < std::min(values.size(), dynamics.starts.size()); ++s) {
    if (dynamics.starts[s].by_neuron) return std::nullopt;
    values[s] = dynamics.starts[s].uniform;
  }
  return values;
}

// Those before the layer's update, or those after.
Tasks input_edge_tasks(Lowering& lowering, std::size_t i, bool after, bool in_initial_step) {
  const Layer& layer = lowering.model.layers[i];
  Tasks tasks;
  for (const InputEdge& edge : layer.dynamics.input_edges) {
    if ((edge.to.kind == Variable::Kind::activity) != after || (in_initial_step && !edge.in_initial_step)) continue;
    const Schedule when = edge.when == Schedule{} ? layer.updates : edge.when;
    Task& task = tasks.emplace_back(Task{edge.op, {}, {lowering.array_of(i, edge.to)}, {}, when, &layer});
    if (edge.layer) task.inputs = {lowering.array_of(*edge.layer, edge.from)};
    if (edge.table) task.inputs = {lowering.graph.buffers.add_weights(*edge.table, layer)};
  }
  return tasks;
}

void lower_input_edges(Lowering& lowering, std::size_t i) {
  const Model& model = lowering.model;
  for (const bool after : {false, true}) {
    if (Tasks tasks = input_edge_tasks(lowering, i, after, false); !tasks.empty())
      lowering.graph.assigns.push_back({i, after ? Moment::after_update : Moment::before_update, std::move(tasks)});
  }
  for (const InputEdge& edge : model.layers[i].dynamics.input_edges) {
    lowering.tie(i, edge.layer.value_or(i),
                 edge.layer ? fmt::format("{} reads {} without a connection", quote(model.layers[i].name),
                                          quote(model.layers[*edge.layer].name))
                            : fmt::format("{} has a drive of its own", quote(model.layers[i].name)));
    if (edge.layer && edge.from.kind == Variable::Kind::activity)
      lowering.graph.streams[*edge.layer].keeps_previous = true;
  }
}

// Returns what writes its first frame before the first step.
Task lower_source(Lowering& lowering, std::size_t i) {
  const Layer& layer = lowering.model.layers[i];
  const Source& source = *layer.dynamics.source;
  Graph& graph = lowering.graph;
  const Dims extent = lowering.model.extent_of(i);
  const Operand channel = lowering.channel_of(i, 0);
  graph.streams[i].period = source.frame_steps;
  if (source.spike_height) graph.streams[i].type = ValueType::counts(1, *source.spike_height);
  Input& input = graph.inputs.emplace_back(Input{i});
  if (source.is_fed()) {
    graph.layers[i].fed = graph.buffers.add_tensor(extent, layer);
    input.tasks = on_behalf(layer, {{Copy{}, {graph.layers[i].fed}, {channel}, {source.fed_scale, 0}}},
                            Schedule::holding(source.frame_steps));
    return input.tasks[0];
  }
  const bool of_spikes = !graph.streams[i].type.is_real() && source.open_spikes && !graph.has_initial_step;
  const Dims words{extent.n, 1, 1, 1, spike_words(extent.per_sample())};
  input.queue = lowering.add_queue(graph.feeds, {i, {}, 1, Schedule::first_of(source.frame_steps), of_spikes},
                                   of_spikes ? words : extent, layer);
  if (of_spikes) {
    input.spike_height = *source.spike_height;
    // Bits are read two words at a time.
    input.spikes = graph.buffers.add_frame(Layout::nhwc(words), words.count() + 1, layer);
  }
  return {Copy{}, {graph.feeds.back().first_slot}, {channel}};
}

Tasks showing_start(Lowering& lowering, std::size_t i) {
  const Layer& layer = lowering.model.layers[i];
  const InitialOutput& initial = *layer.dynamics.initial;
  const Scan& scan = lowering.graph.scans[i];
  Tasks tasks;
  Operand potential = scan.states.empty() ? Operand{} : scan.states[0];
  if (scan.states.empty() && !layer.dynamics.starts.empty()) {
    potential = lowering.graph.buffers.add_tensor(lowering.model.extent_of(i), layer);
    tasks.push_back(start_task(layer, 0, potential, lowering.graph.buffers));
  }
  Task& show = tasks.emplace_back(Task{*initial.transfer, {potential, {}}, {lowering.activity_of(i), scan.monitor}});
  for (const std::size_t parameter : initial.parameters) show.inputs.push_back(scan.parameters[parameter]);
  if (initial.state) tasks.push_back({Copy{}, {lowering.activity_of(i)}, {scan.states[*initial.state]}});
  return tasks;
}

void lower_initial_step(Lowering& lowering, std::size_t i, const std::optional<Task>& first_frame) {
  const Layer& layer = lowering.model.layers[i];
  const InitialOutput& initial = *layer.dynamics.initial;
  Tasks tasks = input_edge_tasks(lowering, i, false, true);
  if (first_frame) tasks.push_back(*first_frame);
  append(tasks, initial.transfer ? showing_start(lowering, i) : Tasks{update_task(lowering.graph, i)});
  append(tasks, input_edge_tasks(lowering, i, true, true));
  lowering.graph.scans[i].initial = {on_behalf(layer, tasks), initial.receives};
  lowering.graph.streams[i].has_initial = true;
  if (initial.receives) lowering.tie(i, i, fmt::format("{} receives before the first step", quote(layer.name)));
}

void show_to_host(Lowering& lowering, std::size_t i) {
  const Layer& layer = lowering.model.layers[i];
  Graph& graph = lowering.graph;
  Schedule when = Schedule::never();
  when.on_save = true;
  const Operand source = lowering.read(
      {.stream = i, .reader = i, .owner = &layer, .moment = Moment::end, .when = when, .record = graph.records.size()});
  graph.layers[i].latest = graph.buffers.add_tensor(lowering.model.extent_of(i), layer);
  graph.records.push_back({i, &layer, source, when, source.port->node, {}, graph.layers[i].latest});
  graph.records.back().has_initial = graph.streams[i].has_initial;
}

}  // namespace

Task reducing(const Reduction& reduction, const LayerArrays& layer, const Operand& source, const Operand& result) {
  Task task{reduction.op, {source}, {result}};
  for (const std::size_t parameter : reduction.parameters) task.inputs.push_back(layer.parameters[parameter]);
  return task;
}

void add_layer_arrays(Lowering& lowering, std::size_t i) {
  const Model& model = lowering.model;
  const Layer& layer = model.layers[i];
  Graph& graph = lowering.graph;
  LayerArrays& arrays = graph.layers.emplace_back();
  for (std::size_t s = 0; s < layer.dynamics.states.size() + layer.dynamics.low_parts.size(); ++s)
    arrays.states.push_back(graph.buffers.add_tensor(model.extent_of(i), layer));
  arrays.parameters = parameters_of(layer, model.simulation.batch, graph.buffers);
  graph.streams.push_back({.owner = &layer,
                           .extent = model.extent_of(i),
                           .border = layer.border,
                           .tiles = layer.tiles,
                           .type = layer.dynamics.spiking ? ValueType::spikes() : ValueType{},
                           .restarts = layer.restarts,
                           .keeps_previous = layer.updates != Schedule{}});
}

void lower_layer(Lowering& lowering, std::size_t i) {
  const Layer& layer = lowering.model.layers[i];
  const Dynamics& dynamics = layer.dynamics;
  Graph& graph = lowering.graph;
  Scan& scan = graph.scans.emplace_back(Scan{&layer, dynamics.update, layer.phase, layer.updates, layer.draw_schedule});
  scan.relays = is_relay(layer);
  scan.fires = dynamics.spiking;
  scan.is_sparse_code = dynamics.cost.has_value();
  scan.sample_steps = restart_period(lowering.model, i);
  // Connections may name none of the channels that its equations have.
  const auto equations = traits_of(dynamics.update).equations;
  scan.channels.resize(equations ? equations->channel_count : std::max<std::size_t>(dynamics.channels.size(), 1));
  scan.states = graph.layers[i].states;
  scan.parameters = graph.layers[i].parameters;
  for (std::size_t s = 0; s < scan.states.size(); ++s) {
    scan.starts.push_back(start_task(layer, s, scan.states[s], graph.buffers));
    scan.starts_at_zero.push_back(s >= dynamics.starts.size() ||
                                  (!dynamics.starts[s].by_neuron && dynamics.starts[s].uniform == 0));
  }
  append(graph.setup, scan.starts);
  scan.start_values = start_values_of(dynamics);
  if (!scan.states.empty()) scan.restarts = layer.restarts;
  scan.monitor = {graph.monitors, {.extent = {}, .stride = {}, .offset = static_cast<Index>(i)}};

  if (dynamics.shows) {
    scan.channels[0] = graph.layers[*dynamics.shows].states[0];
    lowering.tie(i, *dynamics.shows,
                 fmt::format("gap junctions read {}", quote(lowering.model.layers[*dynamics.shows].name)));
  }
  lower_input_edges(lowering, i);
  const std::optional<Task> first_frame = dynamics.source ? std::optional(lower_source(lowering, i)) : std::nullopt;
  if (dynamics.initial) lower_initial_step(lowering, i, first_frame);
  if (layer.read_by_host) show_to_host(lowering, i);
}

void lower_adaptive_step(Lowering& lowering, std::size_t i) {
  const Model& model = lowering.model;
  const Layer& layer = model.layers[i];
  if (!layer.dynamics.adaptive_step) return;
  const AdaptiveStep& step = *layer.dynamics.adaptive_step;
  Graph& graph = lowering.graph;
  LayerArrays& arrays = graph.layers[i];
  const Index batch = model.simulation.batch;
  const Operand error_figures = graph.buffers.add_tensor(Measure::figures_of(batch), layer);
  const Operand own_figures = graph.buffers.add_tensor(Measure::figures_of(batch), layer);
  const Operand& scales = arrays.parameters[step.parameter];
  arrays.last_energies = graph.buffers.add_tensor({batch, 1, 1, 1, AdaptTimeScale::memory_count}, layer);

  AdaptTimeScale adapt = step.op;
  adapt.error_lags = model.layers[step.error].phase <= layer.phase;
  Tasks tasks{{Measure::half_squares(), {lowering.activity_of(step.error)}, {error_figures}},
              reducing(*layer.dynamics.cost, arrays, lowering.activity_of(i), own_figures)};
  // Only the energy is read, and that adds up over tiles.
  append(tasks, sum_over_ranks(error_figures, model.layers[step.error].tiles.cut));
  append(tasks, sum_over_ranks(own_figures, layer.tiles.cut));
  tasks.push_back({adapt, {error_figures, own_figures}, {scales, arrays.last_energies}});
  graph.assigns.push_back({i, Moment::end, on_behalf(layer, tasks)});
  lowering.tie(i, step.error, fmt::format("{} adapts its time step", quote(layer.name)));

  const Tasks starts{{Fill{1}, {}, {scales}}, {Fill{0}, {}, {arrays.last_energies}}};
  append(graph.setup, starts);
  lowering.at_restarts(i, layer.restarts, starts, layer);
}

}  // namespace gsyn
