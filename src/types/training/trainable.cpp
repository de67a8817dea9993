#include "types/training/trainable.hpp"

#include <fmt/core.h>

#include <set>

#include "compute/ops/traits.hpp"
#include "core/text.hpp"
#include "model/layer_graph.hpp"

namespace gsyn {
namespace {

std::string obstacle_in(const Layer& layer, const Model& model) {
  const Dynamics& dynamics = layer.dynamics;
  const auto equations = traits_of(dynamics.update).equations;
  const Layer& input = model.layers[*model.input_names.find(model.input_names.all().front())];
  if (!equations) return "its type has no equations, so it has no gradient";
  if (dynamics.source && (dynamics.source->endless || dynamics.source->stream.schedule != model.schedules.front()))
    return fmt::format("training needs inputs that end, with as many samples and steps as {} has", quote(input.name));
  if (layer.updates != Schedule{}) return "training needs layers that update on every step";
  if (!dynamics.input_edges.empty())
    return "it reads a layer directly, as a mask, reset_to and some types do, and no gradient passes that way";
  if (dynamics.adaptive_step) return "an adaptive step has no gradient";
  if (dynamics.shows) return "gap junctions have no gradient";
  if (dynamics.initial || dynamics.has_own_halo || layer.past_border)
    return "PetaVision's initial step and margins have no gradient";
  if (equations->has_memory() && layer.restarts.empty())
    return fmt::format("its state would last from one sample to the next; give it restart_on: {}", input.name);
  return "";
}

std::string obstacle_in(const Connection& c, const Model& model) {
  const OpTraits traits = traits_of(c.lowered.op);
  if (c.learning) return "it has a learning rule, and training changes weights by their gradient; set learn: none";
  if (!c.normalisers.empty()) return "a normaliser has no gradient; set normalise: none";
  if (traits.is_unreliable) return "release has no gradient";
  if (!c.lowered.states.empty()) return "the states of its synapses have no gradient";
  if (c.lowered.adjoint_of) return "a transpose has no gradient; a conv_transpose has, and so has edges: own";
  if (traits.batch_epsilon || c.lowered.adapt)
    return "training takes the statistics of each batch by itself; set statistics: stored";
  if (traits.fixed_epsilon && c.lowered.weights_of) return "two batch normalisations cannot share their statistics";
  if (!c.silent && age_of(model, c) + synapse_delays(c).second > 0 && c.restarts.empty())
    return fmt::format("it would deliver activity of the sample before; give {} the key restart_on",
                       quote(model.layers[c.pre].name));
  return "";
}

std::set<std::string> read_frozen(const Params& keys, const Model& model) {
  if (!keys.has("frozen")) return {};
  std::vector<std::string> names;
  for (const Connection& c : model.connections) {
    if (!c.array_keys().empty()) names.push_back(c.declared_name());
    for (const std::string& key : c.array_keys()) names.push_back(c.declared_name() + "." + key);
  }
  const Value& value = keys.value("frozen");
  if (value.is(Value::Kind::map)) keys.reject("frozen", value);
  std::set<std::string> frozen;
  for (const Value& item : value.is(Value::Kind::scalar) ? std::vector{value} : value.items) {
    if (std::ranges::count(names, item.text) == 0)
      throw InputError(item.location, fmt::format("training: frozen: found {}; {}", item.description(),
                                                  expected_one_of(item.text, names)));
    frozen.insert(item.text);
  }
  return frozen;
}

std::vector<bool> leading_to_loss(const Model& model) {
  const LayerGraph feeders = feeders_of(model);
  std::vector<bool> leads(feeders.size());
  for (std::vector<std::size_t> open = model.training->judged_layers(); !open.empty();) {
    const std::size_t layer = open.back();
    open.pop_back();
    if (!leads[layer]) open.insert(open.end(), feeders[layer].begin(), feeders[layer].end());
    leads[layer] = true;
  }
  return leads;
}

}  // namespace

void require_trainable(const Model& model) {
  const auto check = [&model](const char* kind, const auto& parts) {
    for (const auto& part : parts) {
      if (const std::string obstacle = obstacle_in(part, model); !obstacle.empty())
        throw InputError(part.location, fmt::format("{} {} cannot be trained: {}", kind, quote(part.name), obstacle));
    }
  };
  check("layer", model.layers);
  check("connection", model.connections);
}

void choose_trained_arrays(const Params& keys, Model& model) {
  using Role = TrainedArray::Role;
  std::vector<TrainedArray>& arrays = model.training->arrays;
  const std::set<std::string> frozen = read_frozen(keys, model);
  const std::vector<bool> leads = leading_to_loss(model);
  std::vector<bool> matters(model.connections.size());
  for (std::size_t i = 0; i < matters.size(); ++i) {
    const Connection& c = model.connections[i];
    if (!c.silent && leads[c.post]) matters[i] = matters[model.owner_of(i)] = true;
  }
  for (std::size_t i = 0; i < matters.size(); ++i) {
    Connection& c = model.connections[i];
    const std::vector<std::string> own = c.array_keys();
    const std::string name = c.declared_name();
    if (!matters[i] && !own.empty() && !frozen.contains(name))
      model.scope.warnings.push_back(
          c.location.prefix(fmt::format("connection {} does not lead to the loss, so it is not trained", quote(name))));
    for (std::size_t k = 0; k < own.size(); ++k) {
      Role role = own[k] == "weights" ? Role::weights : Role::bias;
      if (own[k] == "mean" || own[k] == "variance") role = Role::statistic;
      if (!matters[i] || frozen.contains(name) || frozen.contains(name + "." + own[k])) role = Role::frozen;
      // The saved model must do without that source.
      if (role == Role::frozen && model.simulation.weights_from.empty()) continue;
      arrays.push_back({false, i, k, own[k], role});
      named_weights(c)[k].second->adapts = true;
    }
  }
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    const Layer& layer = model.layers[i];
    const std::optional<TrainedParameters>& trained = layer.dynamics.trained;
    if (model.parameter_choices.contains(layer.name) && (!trained || !leads[i]))
      keys.fail("parameters",
                fmt::format("layer {} {}", quote(layer.name), trained ? "does not lead to the loss" : "has none"));
    for (std::size_t k = 0; trained && k < trained->parameters.size(); ++k)
      arrays.push_back({true, i, k, trained->parameters[k].name, Role::bias});
  }
  if (std::ranges::none_of(arrays, [](const TrainedArray& array) { return array.role <= Role::bias; }))
    keys.fail(keys.has("frozen") ? "frozen" : "loss", "nothing that leads to the loss is left to train");
}

}  // namespace gsyn
