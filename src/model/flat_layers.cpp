#include "model/flat_layers.hpp"

#include "compute/ops/traits.hpp"
#include "core/components.hpp"
#include "model/layer_graph.hpp"

namespace gsyn {

std::vector<bool> can_become_lines(const Model& model) {
  std::vector<bool> is_free(model.layers.size());
  std::vector<bool> has_sparse(model.layers.size());
  for (std::size_t i = 0; i < is_free.size(); ++i) {
    const Dynamics& dynamics = model.layers[i].dynamics;
    is_free[i] = model.layers[i].shape.rank == 0 && dynamics.input_edges.empty() && !dynamics.shows && !dynamics.cost;
  }
  for (const Layer& layer : model.layers) {
    const Dynamics& dynamics = layer.dynamics;
    if (dynamics.shows) is_free[*dynamics.shows] = false;
    if (dynamics.adaptive_step) is_free[dynamics.adaptive_step->error] = false;
    for (const InputEdge& edge : dynamics.input_edges) {
      if (edge.layer) is_free[*edge.layer] = false;
    }
  }
  // The two layers of an identity must be cut alike, and so must those on the same side of shared weights.
  LayerGraph alike(model.layers.size());
  for (const Connection& c : model.connections) {
    if (const std::optional<std::size_t> other = c.lowered.adjoint_of ? c.lowered.adjoint_of : c.lowered.weights_of) {
      const Connection& original = model.connections[*other];
      const bool turns = c.lowered.adjoint_of.has_value();
      for (const auto& [own, same] :
           {std::pair(turns ? c.post : c.pre, original.pre), {turns ? c.pre : c.post, original.post}}) {
        alike[own].push_back(same);
        alike[same].push_back(own);
      }
    }
    const OpTraits traits = traits_of(c.lowered.op);
    if (c.learning && c.learning->reward_layer) is_free[*c.learning->reward_layer] = false;
    if (c.lowered.second) is_free[c.lowered.second->layer] = false;
    for (const auto& [layer, other] : {std::pair(c.pre, c.post), {c.post, c.pre}}) {
      if (traits.listed_synapses) has_sparse[layer] = true;
      if (traits.listed_synapses || (traits.pairing && traits.pairing->flattens)) continue;
      alike[layer].push_back(other);
      if (!traits.copies() || !traits.is_cellwise) is_free[layer] = false;
    }
  }
  std::vector<bool> can(model.layers.size());
  for (const std::vector<std::size_t>& layers : ordered_components(alike)) {
    const bool all_can = std::ranges::all_of(layers, [&](std::size_t i) { return is_free[i]; }) &&
                         std::ranges::any_of(layers, [&](std::size_t i) { return has_sparse[i]; });
    for (const std::size_t i : layers) can[i] = all_can;
  }
  return can;
}

void make_lines(Model& model) {
  const std::vector<bool> can = can_become_lines(model);
  for (std::size_t i = 0; i < can.size(); ++i) {
    if (Shape& shape = model.layers[i].shape; can[i]) std::swap(shape.space.back(), shape.features);
  }
  for (Connection& c : model.connections) {
    if (c.lowered.bias && can[c.post])
      c.lowered.bias->shape.layout = Layout::nhwc(model.layers[c.post].shape.batched(1));
  }
  for (Probe& probe : model.probes) {
    for (Watch& watch : probe.observation.watches) {
      if (watch.of_weights() || !can[watch.part]) continue;
      for (Dims* dims : {&watch.origin, &watch.extent}) std::swap(dims->x, dims->f);
    }
  }
}

}  // namespace gsyn
