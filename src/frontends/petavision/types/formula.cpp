#include <numeric>

#include "frontends/petavision/types/types.hpp"
#include "types/layers/neurons.hpp"

namespace gsyn {
namespace {

Dynamics build_formula(Params& params, const Layer& layer, const Model& model) {
  const LayerKeys keys{params, layer, model};
  if (!params.value("output").is(Value::Kind::scalar)) params.reject("output", params.value("output"));
  std::vector<double> features(params.text("output").find("feature") != std::string::npos ? layer.shape.features : 1);
  std::iota(features.begin(), features.end(), 0);
  const auto dynamics_from = [&](const Value& definition) {
    return dynamics_of(keys, equations::translate(definition, params.subject(), layer.location),
                       {{"feature", PerNeuron(features)}});
  };
  const Value zero = Value::scalar("0", layer.location);
  Value definition = Value::map();
  definition.set("parameters", Value::map()).set("feature", zero);
  definition.set("update", Value::scalar("v = G", layer.location));
  definition.set("output", params.value("output"));
  Value with_state = definition;
  with_state.set("states", Value::map()).set("v", zero);
  Dynamics dynamics = dynamics_from(with_state);
  if (model.simulation.has_initial_step) show_start_by(dynamics_from(definition), dynamics);
  return dynamics;
}

}  // namespace

void show_start_by(const Dynamics& shown, Dynamics& dynamics) {
  InitialOutput& initial = dynamics.initial.emplace(InitialOutput{.transfer = shown.update});
  for (const std::optional<Weights>& values : shown.parameters) {
    initial.parameters.push_back(dynamics.parameters.size());
    dynamics.parameters.push_back(values);
  }
}

void add_formula_layer(Registry& registry) {
  registry.layers.add(
      {"formula",
       "Activity that is a given expression of the drive. Each step sets V = G, and then evaluates `output`.",
       {Key::custom("output",
                    "The activity, in the language of neuron equations. The expression may use `v`, and `feature` for "
                    "the number of the neuron's feature.",
                    "an expression, such as v + randn()"),
        start_key()},
       build_formula});
}

}  // namespace gsyn
