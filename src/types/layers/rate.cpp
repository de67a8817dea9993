// The layers whose activity is a function of their drive or their potential.

#include "compute/ops/movement.hpp"
#include "compute/ops/pointwise.hpp"
#include "types/layers/layers.hpp"
#include "types/layers/transfer_keys.hpp"

namespace gsyn {
namespace {

std::vector<PerNeuron> starts_of(const LayerKeys& keys) {
  return keys.params.has("start") ? std::vector{keys["start"]} : std::vector<PerNeuron>{};
}

Key shown_start_key() {
  return neuron_key("start", "The V of step zero. A file may have the batch as its first axis.").optional("0");
}

LayerType linear() {
  const auto build = [](Params& params, const Layer& layer, const Model& model) {
    const LayerKeys keys(params, layer, model);
    keys.only_for("start", model.simulation.step_zero, "a simulation with step_zero");
    Dynamics dynamics = NeuronBuilder<LinearNeuron>(layer).dynamics({}, starts_of(keys));
    dynamics.relays = true;
    if (params.has("start")) dynamics.initial = {InitialOutput::Kind::shows_start, Update<LinearNeuron>{}};
    return dynamics;
  };
  return {"linear", "A = G, where G = excitatory − inhibitory.", {shown_start_key()}, build};
}

// By CombiningNeuron::Kind.
std::vector<std::string> combinations() { return {"difference", "product", "quotient"}; }

template <class Neuron>
Dynamics with_transfer(const LayerKeys& keys, NeuronBuilder<Neuron> builder, std::vector<std::string> states) {
  const InitialOutput initial = set_transfer(keys, builder);
  Dynamics dynamics = builder.dynamics(std::move(states), starts_of(keys));
  dynamics.initial = initial;
  return dynamics;
}

LayerType rate() {
  const auto build = [](Params& params, const Layer& layer, const Model& model) {
    const LayerKeys keys(params, layer, model);
    keys.only_for("power", params.has("v"), "a layer with the key v");
    keys.only_for("start", model.simulation.step_zero || params.has("v"), "a simulation with step_zero");
    if (!params.has("v")) return with_transfer(keys, NeuronBuilder<RateNeuron>(layer), {});
    const auto kind = static_cast<CombiningNeuron::Kind>(params.lookup("v", "choice", Names(combinations())));
    const CombiningNeuron neuron{{}, kind, params.has("power") ? params.single("power") : 1, {}};
    Dynamics dynamics = with_transfer(keys, NeuronBuilder(layer, neuron), {"v"});
    dynamics.replaces_states = true;
    return dynamics;
  };
  const Keys own{Key::choice("v", "Keeps V as a state, and makes it so of the excitatory and the inhibitory channel.",
                             combinations())
                     .optional("the difference, which is not kept"),
                 Key::number("power", "Then raises V to this.").optional("1"), shown_start_key()};
  return {"rate", "A = transfer(V), with V = G. By default that is max(G, 0).", transfer_keys("soft") + own, build};
}

LayerType potential() {
  const auto build = [](Params& params, const Layer& layer, const Model& model) {
    const LayerKeys keys(params, layer, model);
    const std::size_t original = params.lookup("of", "layer", model.layer_names);
    if (model.layers[original].shape != layer.shape)
      params.fail("of", "it has shape " + model.layers[original].shape.text() + ", expected " + layer.shape.text());
    Dynamics dynamics = with_transfer(keys, NeuronBuilder<RateNeuron>(layer), {});
    dynamics.channels.clear();
    dynamics.unnamed_channels = RateNeuron::channel_count;
    dynamics.initial = {InitialOutput::Kind::updates_alone};
    const Variable shown{Variable::Kind::channel};
    dynamics.input_edges.push_back({Copy{}, original, {Variable::Kind::state}, shown, {}, true});
    if (params.has("spikelet"))
      dynamics.input_edges.push_back(
          {Where{Where::Kind::add_above_zero, params.single("spikelet")}, original, {}, shown});
    return dynamics;
  };
  const Keys own{Key::text("of", "If it keeps no V, its activity is taken.", "a layer's name"),
                 Key::number("spikelet", "Is added to V where that layer's activity is above 0.").optional("0")};
  return {"potential", "A = transfer(V), with the V that another layer has at that moment. It takes no connections.",
          own + transfer_keys("linear"), build};
}

LayerType integrator() {
  return {
      "integrator", "V += dt · G; A = V.", {}, [](Params&, const Layer& layer, const Model& model) {
        return NeuronBuilder<IntegratorNeuron>(layer, {{}, static_cast<float>(model.simulation.dt)}).dynamics({"v"});
      }};
}

LayerType leaky_integrator() {
  const auto build = [](Params& params, const Layer& layer, const Model& model) {
    const LayerKeys keys(params, layer, model);
    const PerNeuron tau = keys["tau"];
    NeuronBuilder<LeakyIntegratorNeuron> builder(layer);
    builder.set(builder.neuron.leak, keys.approach(tau));
    if (!params.has("drive") || params.text("drive") == "current")
      builder.set(builder.neuron.gain, PerNeuron::of(std::multiplies(), tau, keys.approach(tau)));
    return with_transfer(keys, builder, {"v"});
  };
  const Keys own{Key::choice("drive", "With jump, G is added to V as it is, after the decay.", {"current", "jump"})
                     .optional("current"),
                 start_key()};
  return {"leaky_integrator", "dV/dt = G − V / tau, solved exactly over each step; A = transfer(V).",
          Keys{time_constant_key("tau", "The time constant of the leak.")} + transfer_keys("linear") + own, build};
}

}  // namespace

void add_rate_layers(Registry& registry) {
  for (const auto& describe : {linear, rate, potential, integrator, leaky_integrator}) registry.layers.add(describe());
}

}  // namespace gsyn
