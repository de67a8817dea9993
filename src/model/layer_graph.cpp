#include "model/layer_graph.hpp"

#include "compute/ops/traits.hpp"
#include "core/components.hpp"

namespace gsyn {

bool reads_trace(const Model& model, const Connection& c) {
  return c.lowered.adjoint_of && model.connections[*c.lowered.adjoint_of].lowered.adjoint->trace;
}

std::vector<std::size_t> followed_by(const Model& model, const Connection& c) {
  std::vector<std::size_t> followed;
  if (reads_trace(model, c)) followed.push_back(*c.lowered.adjoint_of);
  if (c.lowered.weights_of && model.connections[*c.lowered.weights_of].lowered.adapt)
    followed.push_back(*c.lowered.weights_of);
  return followed;
}

std::pair<Index, Index> synapse_delays(const Connection& c) {
  const std::optional<Sparse> listed = traits_of(c.lowered.op).listed_synapses;
  if (!listed) return {};
  return {listed->delays().begin, listed->delays().end - 1};
}

LayerGraph feeders_of(const Model& model) {
  LayerGraph feeders(model.layers.size());
  for (const Connection& c : model.connections) {
    if (c.silent) continue;
    feeders[c.post].push_back(c.pre);
    if (c.lowered.second) feeders[c.post].push_back(c.lowered.second->layer);
    for (const std::size_t followed : followed_by(model, c)) {
      if (!model.connections[followed].silent) feeders[c.post].push_back(model.connections[followed].post);
    }
  }
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    for (const InputEdge& edge : model.layers[i].dynamics.input_edges) {
      if (edge.layer) feeders[i].push_back(*edge.layer);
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

std::vector<std::size_t> learners_behind(const Model& model, std::size_t connection) {
  const auto first_set = [&model](std::size_t i) { return i - model.connections[i].set; };
  std::vector<std::size_t> learners;
  for (const WeightUpdate& update : model.weight_updates) {
    if (first_set(update.learner) != first_set(connection) && std::ranges::count(update.outputs, connection) > 0)
      learners.push_back(update.learner);
  }
  return learners;
}

bool is_relay(const Layer& layer) {
  const Dynamics& dynamics = layer.dynamics;
  const auto equations = traits_of(dynamics.update).equations;
  return equations && equations->relays() && dynamics.input_edges.empty() && layer.updates == Schedule{} &&
         !(dynamics.initial && dynamics.initial->receives);
}

}  // namespace gsyn
