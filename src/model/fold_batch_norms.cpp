#include "model/fold_batch_norms.hpp"

#include <set>

#include "compute/ops/batch_norm.hpp"
#include "compute/ops/routes.hpp"
#include "compute/ops/traits.hpp"
#include "core/text.hpp"
#include "model/layer_graph.hpp"

namespace gsyn {
namespace {

// gain · x + offset for each feature
struct FeatureMaps {
  std::vector<double> gains;
  std::vector<double> offsets;

  explicit FeatureMaps(const Lowered& norm) {
    const auto parameter = [&norm](BatchNorm::Input which) { return norm.parameters[which - BatchNorm::shift].load(); };
    const std::vector<float> scale = norm.weights->load();
    const std::vector<float> shift = parameter(BatchNorm::shift);
    const std::vector<float> mean = parameter(BatchNorm::mean);
    const std::vector<float> variance = parameter(BatchNorm::variance);
    const double epsilon = *traits_of(norm.op).fixed_epsilon;
    for (std::size_t f = 0; f < scale.size(); ++f) {
      gains.push_back(scale[f] / std::sqrt(variance[f] + epsilon));
      offsets.push_back(shift[f] - gains.back() * mean[f]);
    }
  }
};

// Without `original`, the values start as 0.
Weights mapped(const WeightShape& shape, const std::optional<Weights>& original, const Lowered& norm,
               bool with_offsets) {
  return {shape, [=]() -> RowReader {
            return [=, maps = FeatureMaps(norm), read = original ? original->open() : RowReader()](
                       Index first, Index count, float* out) {
              if (read) read(first, count, out);
              for (Index row = first; row < first + count; ++row) {
                for (Index column = 0; column < shape.row_length(); ++column, ++out) {
                  const Index f = shape.post_feature(row, column);
                  *out = static_cast<float>((read ? maps.gains[f] * *out : 0) + (with_offsets ? maps.offsets[f] : 0));
                }
              }
            };
          }};
}

void fold(const Model& model, Connection& first, const Connection& norm) {
  const Index age = age_of(model, first);
  first.name += "+" + norm.name;
  first.post = norm.post;
  first.channel = norm.channel;
  first.delay = age - (sees_this_step(model, first) ? 0 : 1);
  Lowered& lowered = first.lowered;
  lowered.bias = mapped(lowered.weights->shape.bias(), lowered.bias, norm.lowered, true);
  lowered.weights = mapped(lowered.weights->shape, lowered.weights, norm.lowered, false);
}

// Returns the new position of each part that stays.
template <class Parts>
std::vector<std::size_t> remove_at(Parts& parts, const std::set<std::size_t>& gone) {
  std::vector<std::size_t> positions;
  Parts kept;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    positions.push_back(kept.size());
    if (!gone.contains(i)) kept.push_back(std::move(parts[i]));
  }
  parts = std::move(kept);
  return positions;
}

// Visits each mention of a layer, or of a connection's weights, by something that only reads it.
template <class OfLayer, class OfWeights>
void for_each_onlooker(Model& model, const OfLayer& of_layer, const OfWeights& of_weights) {
  for (Layer& layer : model.layers) {
    if (layer.dynamics.shows) of_layer(*layer.dynamics.shows);
    for (InputEdge& edge : layer.dynamics.input_edges) {
      if (edge.layer) of_layer(*edge.layer);
    }
    if (layer.dynamics.adaptive_step) of_layer(layer.dynamics.adaptive_step->error);
  }
  for (Connection& c : model.connections) {
    if (c.learning && c.learning->reward_layer) of_layer(*c.learning->reward_layer);
    if (c.lowered.second) of_layer(c.lowered.second->layer);
  }
  for (WeightUpdate& update : model.weight_updates) {
    of_weights(update.owner);
    of_weights(update.learner);
    std::ranges::for_each(update.inputs, of_weights);
    std::ranges::for_each(update.outputs, of_weights);
  }
  for (Probe& probe : model.probes) {
    for (Watch& watch : probe.observation.watches) watch.of_weights() ? of_weights(watch.part) : of_layer(watch.part);
  }
}

void remove_parts(Model& model, const std::set<std::size_t>& layers, const std::set<std::size_t>& connections) {
  const std::vector<std::size_t> layer_at = remove_at(model.layers, layers);
  const std::vector<std::size_t> connection_at = remove_at(model.connections, connections);
  model.layer_names = Names(names_of(model.layers));
  model.input_names = {};
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    Layer& layer = model.layers[i];
    if (layer.restart_on) layer.restart_on = layer_at[*layer.restart_on];
    if (layer.dynamics.source) model.input_names.add(layer.name, i);
  }
  for_each_onlooker(
      model, [&layer_at](std::size_t& layer) { layer = layer_at[layer]; },
      [&connection_at](std::size_t& connection) { connection = connection_at[connection]; });
  for (Connection& c : model.connections) {
    c.pre = layer_at[c.pre];
    c.post = layer_at[c.post];
    for (std::optional<std::size_t>* other : {&c.lowered.weights_of, &c.lowered.adjoint_of}) {
      if (*other) *other = connection_at[**other];
    }
  }
}

}  // namespace

void fold_batch_norms(Model& model) {
  std::vector<std::vector<std::size_t>> incoming(model.layers.size());
  std::vector<std::vector<std::size_t>> outgoing(model.layers.size());
  std::set<std::size_t> shared;
  for (std::size_t i = 0; i < model.connections.size(); ++i) {
    const Connection& c = model.connections[i];
    incoming[c.post].push_back(i);
    outgoing[c.pre].push_back(i);
    if (c.lowered.weights_of) shared.insert({i, *c.lowered.weights_of});
    if ((c.lowered.weights && c.lowered.weights->adapts) || c.silent || c.lowered.scale != 1) shared.insert(i);
  }
  for_each_onlooker(
      model, [&outgoing](std::size_t layer) { outgoing[layer].clear(); },
      [&shared](std::size_t connection) { shared.insert(connection); });

  std::set<std::size_t> layers;
  std::set<std::size_t> norms;
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    if (!is_relay(model.layers[i]) || model.layers[i].dynamics.initial || incoming[i].size() != 1 ||
        outgoing[i].size() != 1)
      continue;
    Connection& first = model.connections[incoming[i][0]];
    const Connection& norm = model.connections[outgoing[i][0]];
    const bool is_fixed_norm = traits_of(norm.lowered.op).fixed_epsilon && !norm.lowered.adapt;
    // A later reader would see zeros on its first steps, where the folded bias has no such gap.
    if (!is_fixed_norm || age_of(model, norm) > 0 || norm.route != automatic_route ||
        !SynapseWalk::knows(first.lowered.op) || first.channel != 0 || shared.contains(incoming[i][0]) ||
        shared.contains(outgoing[i][0]))
      continue;
    fold(model, first, norm);
    layers.insert(i);
    norms.insert(outgoing[i][0]);
  }
  if (!layers.empty()) remove_parts(model, layers, norms);
}

}  // namespace gsyn
