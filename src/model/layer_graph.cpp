#include "model/layer_graph.hpp"

#include "core/components.hpp"
#include "ops/sparse.hpp"

namespace gsyn {

bool reads_trace(const Model& model, const Connection& c) {
  return c.wiring.adjoint_of && model.connections[*c.wiring.adjoint_of].wiring.adjoint->trace;
}

std::vector<std::size_t> followed_by(const Model& model, const Connection& c) {
  std::vector<std::size_t> followed;
  if (reads_trace(model, c)) followed.push_back(*c.wiring.adjoint_of);
  if (c.wiring.weights_of && model.connections[*c.wiring.weights_of].wiring.adapt)
    followed.push_back(*c.wiring.weights_of);
  return followed;
}

std::pair<Index, Index> synapse_delays(const Connection& c) {
  const AnyOp& op = c.wiring.op.is<Released>() ? c.wiring.op.as<Released>().delivery : c.wiring.op;
  if (!op.is<Sparse>()) return {};
  const std::vector<std::int32_t> delays = op.as<Sparse>().delays();
  return {delays.front(), delays.back()};
}

LayerGraph feeders_of(const Model& model) {
  LayerGraph feeders(model.layers.size());
  for (const Connection& c : model.connections) {
    if (c.silent) continue;
    feeders[c.post].push_back(c.pre);
    for (const std::size_t followed : followed_by(model, c)) {
      if (!model.connections[followed].silent) feeders[c.post].push_back(model.connections[followed].post);
    }
  }
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    for (const Glance& glance : model.layers[i].dynamics.glances) {
      if (glance.layer) feeders[i].push_back(*glance.layer);
    }
  }
  return feeders;
}

std::vector<std::size_t> loop_numbers(const LayerGraph& graph) {
  const std::vector<std::vector<std::size_t>> loops = ordered_components(graph);
  std::vector<std::size_t> numbers(graph.size());
  for (std::size_t number = 0; number < loops.size(); ++number) {
    for (const std::size_t layer : loops[number]) numbers[layer] = number;
  }
  return numbers;
}

}  // namespace gsyn
