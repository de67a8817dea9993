// What a training changes gets a gradient, and what its optimiser keeps.

#include "compiler/lowering/lowering.hpp"
#include "compute/ops/traits.hpp"

namespace gsyn {
namespace {

// A negative weight would turn a conductance round.
void keep_conductances(const Model& model, std::size_t owner, Optimise& op) {
  for (std::size_t i = 0; i < model.connections.size(); ++i) {
    const Connection& c = model.connections[i];
    if (!c.silent && model.owner_of(i) == owner &&
        std::ranges::count(model.layers[c.post].dynamics.conductances, c.channel) > 0)
      (c.lowered.scale < 0 ? op.most : op.least) = 0;
  }
}

}  // namespace

void lower_training(Lowering& lowering) {
  using Role = TrainedArray::Role;
  const Model& model = lowering.model;
  Graph& graph = lowering.graph;
  const Training& training = *(graph.training = &*model.training);
  for (ScanId i = 0; i < graph.scans.size(); ++i) {
    const Layer& layer = model.layers[i];
    Scan& scan = graph.scans[i];
    scan.discrete_states.assign(scan.states.size(), true);
    for (std::size_t s = 0; s < layer.dynamics.states.size(); ++s)
      scan.discrete_states[s] = layer.dynamics.states[s] == "refractory_steps";
    scan.dropout_key = RandomStream(model.simulation.seed, layer.name + "/dropout").key();
    if (!layer.dynamics.trained) continue;
    scan.trained = &*layer.dynamics.trained;
    for (const TrainedParameters::Parameter& parameter : scan.trained->parameters)
      graph.layers[i].trained.push_back(graph.buffers.add_weights(parameter.values, layer));
    for (const std::optional<Weights>& values : scan.trained->arrays)
      graph.layers[i].deriving.push_back(values ? graph.buffers.add_weights(*values, layer) : Operand{});
  }
  for (Deliver& deliver : graph.delivers) deliver.adjoint = model.connections[deliver.connection].lowered.adjoint;
  if (training.validates && !training.host) return;

  // One buffer has a witness of each element's loss, the gradients, and then the batch's statistics.
  constexpr Index alignment = Layout::alignment / Index{sizeof(float)};
  const BufferId gradients = graph.buffers.add(0);
  Index end = round_up(ceil_div(model.whole_batch, model.coords.split.parts[0]), alignment);
  for (const bool of_statistics : {false, true}) {
    for (const TrainedArray& array : training.arrays) {
      if (array.role == Role::frozen || (array.role == Role::statistic) != of_statistics) continue;
      const Operand values = graph.values_of(array);
      const Part& owner = *graph.buffers[*values.buffer].owner;
      const Dims& extent = values.layout.extent;
      Trained& made =
          graph.trained.emplace_back(Trained{&array, {training.optimiser}, values, {gradients, values.layout}});
      made.gradient.layout.offset = std::exchange(end, end + round_up(extent.count(), alignment));
      if (training.host) continue;
      made.earlier = graph.buffers.add_tensor(extent, owner);
      for (int m = 0; !of_statistics && m < training.optimiser.moment_count(); ++m)
        made.moments.at(m) = graph.buffers.add_tensor(extent, owner);
      if (array.role != Role::weights) made.op.optimiser.weight_decay = 0;
      if (of_statistics)
        made.op.tracking = traits_of(model.connections[array.part].lowered.op).batch_norm->tracking.momentum;
      if (array.role == Role::weights) keep_conductances(model, array.part, made.op);
      if (!array.of_layer) continue;
      const TrainedParameters::Parameter& parameter = graph.scans[array.part].trained->parameters[array.index];
      made.op.least = parameter.least;
      made.op.most = parameter.most;
    }
    if (!of_statistics) graph.gradients = {gradients, Layout::flat(end)};
  }
  graph.buffers[gradients].frame_bytes = float_bytes(end);
}

}  // namespace gsyn
