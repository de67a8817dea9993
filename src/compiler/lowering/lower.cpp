#include <algorithm>
#include <numeric>

#include "compiler/lowering/lowering.hpp"
#include "compute/ops/traits.hpp"

namespace gsyn {
namespace {

void add_engine_buffers(const Model& model, Graph& graph) {
  graph.tick = {model.whole_batch, std::ssize(model.schedules), model.elements().begin, model.simulation.batch,
                Windows::longest};
  Buffers& buffers = graph.buffers;
  graph.started = buffers.add(sizeof(Index));
  graph.clocks = buffers.add(graph.tick.clock_count() * Windows::longest * Index{sizeof(Clock)});
  graph.schedules = buffers.add(graph.tick.schedule_count * Index{sizeof(SampleSchedule)});
  graph.monitors = buffers.add(std::ssize(model.layers) * Index{sizeof(Monitor)});
  graph.tallies = buffers.add(std::ssize(model.connections) * Index{sizeof(MethodTally)});
}

template <class Parts>
void lower_each(Lowering& lowering, const Parts& parts, void (*lower_one)(Lowering&, std::size_t)) {
  for (std::size_t i = 0; i < parts.size(); ++i)
    with_location(parts[i].location, quote(parts[i].name), [&] { lower_one(lowering, i); });
}

}  // namespace

Operand Lowering::read(Edge edge, const Halo& reach) {
  Stream& stream = graph.streams[edge.stream];
  stream.halo = stream.halo.merged(reach);
  // No restart comes between the present step and itself.
  if (edge.lag == 0) edge.restarts = {};
  graph.edges.push_back(std::move(edge));
  return Operand::of({Port::Kind::edge, graph.edges.size() - 1}, stream.extent).with_halo(reach);
}

Operand Lowering::read_pre(std::size_t connection, Index lag, Moment moment, const Schedule& when) {
  const Connection& c = model.connections[connection];
  Edge edge{c.pre, c.post, &c, lag, c.restarts, moment, when, c.tiles.reads};
  edge.reads_border = !Halo{}.merged(whole.connections[connection].lowered.reach).empty();
  if (const auto& past_border = model.layers[c.pre].past_border) edge.sets_border = past_border(lag);
  return read(std::move(edge), c.lowered.reach);
}

Operand Lowering::activity_of(std::size_t layer) const {
  return Operand::of({Port::Kind::activity, layer}, model.extent_of(layer));
}

Operand Lowering::channel_of(std::size_t layer, std::size_t channel) const {
  return Operand::of({Port::Kind::channel, layer, channel}, model.extent_of(layer));
}

Operand Lowering::array_of(std::size_t part, const Variable& variable) const {
  const std::size_t index = variable.index;
  switch (variable.kind) {
    case Variable::Kind::weights:
      return index == 0 ? graph.connections[part].weights : graph.connections[part].learning[index];
    case Variable::Kind::state:
      return Operand::of({Port::Kind::state, part, index}, model.extent_of(part));
    case Variable::Kind::channel:
      return channel_of(part, index);
    case Variable::Kind::parameter:
      return graph.layers[part].parameters[index];
    case Variable::Kind::time_scale: {
      const Operand& scales = graph.layers[part].parameters[model.layers[part].dynamics.adaptive_step->parameter];
      return scales.with(scales.layout.broadcast(model.extent_of(part)));
    }
    default:
      return activity_of(part);
  }
}

Operand Lowering::table_of(std::size_t connection, bool by_post) {
  const Connection& owner = model.connections[model.owner_of(connection)];
  Operand& table = graph.connections[model.owner_of(connection)].tables[by_post ? 1 : 0];
  if (table.buffer) return table;
  const Sparse synapses = traits_of(owner.lowered.op).listed_synapses.value();
  return table = graph.buffers.add_table(synapses.table_by(by_post).bytes(),
                                         std::bind_front(&Sparse::write_table_by, synapses, by_post), owner);
}

std::size_t Lowering::add_queue(std::vector<Queue>& queues, Queue queue, const Dims& frame, const Part& owner) {
  queue.first_slot = graph.buffers.add_tensor(frame, owner);
  queues.push_back(queue);
  return queues.size() - 1;
}

void Lowering::at_restarts(ScanId scan, const Restarts& restarts, const Tasks& tasks, const Part& owner) {
  for (const Index period : restarts.periods()) {
    if (!tasks.empty())
      graph.assigns.push_back({scan, Moment::start, on_behalf(owner, tasks, Schedule::first_of(period))});
  }
}

Graph lower(const Model& whole, const Model& own) {
  Lowering lowering{whole, own};
  Graph& graph = lowering.graph;
  graph.coords = own.coords;
  graph.steps = own.checkpointing.wanted ? most_steps : own.simulation.steps;
  graph.checkpoint_steps = own.checkpointing.every;
  graph.has_initial_step = own.simulation.has_initial_step;
  graph.host_writes_states = own.embedded;
  add_engine_buffers(own, graph);
  graph.connections.resize(own.connections.size());

  lower_each(lowering, own.layers, add_layer_arrays);
  lower_each(lowering, own.connections, add_connection_arrays);
  lower_each(lowering, own.layers, lower_layer);
  // Sums are taken in the order of the names, so that the order in the file cannot change a bit.
  std::vector<std::size_t> by_name(own.connections.size());
  std::iota(by_name.begin(), by_name.end(), 0);
  std::ranges::stable_sort(by_name, {},
                           [&own](std::size_t i) -> const std::string& { return own.connections[i].name; });
  for (const std::size_t i : by_name) {
    const Connection& c = own.connections[i];
    with_location(c.location, quote(c.name), [&] { lower_delivery(lowering, i); });
  }
  lower_learning(lowering, by_name);
  lower_each(lowering, own.layers, lower_adaptive_step);
  lower_each(lowering, own.probes, lower_probe);
  if (own.training) lower_training(lowering);
  return std::move(graph);
}

}  // namespace gsyn
