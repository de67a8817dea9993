// The layers whose activity is a function of their drive or their potential.

#include "compute/ops/movement.hpp"
#include "compute/ops/pointwise.hpp"
#include "types/layers/layers.hpp"
#include "types/layers/transfer_keys.hpp"

namespace gsyn {
namespace {

// A layer without a state may still have a start to show.
Dynamics with_shown_start(const LayerKeys& keys, Dynamics dynamics) {
  if (keys.params.has("start")) dynamics.starts = {keys["start"].repeated_to(keys.layer.shape.neurons())};
  return dynamics;
}

Key shown_start_key() {
  return neuron_key("start", "The V of step zero. A file may have the batch as its first axis.").optional("0");
}

LayerType linear() {
  const auto build = [](Params& params, const Layer& layer, const Model& model) {
    const LayerKeys keys{params, layer, model};
    keys.only_for("start", model.simulation.step_zero, "a simulation with step_zero");
    Dynamics dynamics = with_shown_start(keys, dynamics_of(keys, "linear"));
    dynamics.relays = true;
    if (params.has("start")) show_start_through(dynamics, dynamics_of(keys, "linear"));
    return dynamics;
  };
  return {"linear", "A = G, where G = excitatory − inhibitory.", {shown_start_key()}, build};
}

LayerType rate() {
  const auto build = [](Params& params, const Layer& layer, const Model& model) {
    const LayerKeys keys{params, layer, model};
    keys.only_for("power", params.has("v"), "a layer with the key v");
    keys.only_for("start", model.simulation.step_zero || params.has("v"), "a simulation with step_zero");
    Transfer transfer = read_transfer(keys);
    if (!params.has("v")) return with_shown_start(keys, dynamics_with(keys, "rate", transfer));
    transfer.values["multiplies"] = params.text("v") == "product" ? 1 : 0;
    transfer.values["divides"] = params.text("v") == "quotient" ? 1 : 0;
    return dynamics_with(keys, "combining", transfer, {{"power", keys.or_else("power", 1).is(1) ? "none" : "some"}});
  };
  const Keys own{Key::choice("v", "Keeps V as a state, and makes it so of the excitatory and the inhibitory channel.",
                             {"difference", "product", "quotient"})
                     .optional("the difference, which is not kept"),
                 Key::number("power", "Then raises V to this.").optional("1"), shown_start_key()};
  return {"rate", "A = transfer(V), with V = G. By default that is max(G, 0).", transfer_keys("soft") + own, build};
}

LayerType potential() {
  const auto build = [](Params& params, const Layer& layer, const Model& model) {
    const LayerKeys keys{params, layer, model};
    const std::size_t original = params.lookup("of", "layer", model.layer_names);
    if (model.layers[original].shape != layer.shape)
      params.fail("of", "it has shape " + model.layers[original].shape.text() + ", expected " + layer.shape.text());
    Dynamics dynamics = dynamics_with(keys, "rate", read_transfer(keys));
    dynamics.channels.clear();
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
  const auto build = [](Params& params, const Layer& layer, const Model& model) {
    return dynamics_of({params, layer, model}, "integrator");
  };
  return {"integrator", "V += dt · G; A = V.", {}, build};
}

LayerType leaky_integrator() {
  const auto build = [](Params& params, const Layer& layer, const Model& model) {
    const LayerKeys keys{params, layer, model};
    Transfer transfer = read_transfer(keys);
    transfer.values["jumps"] = params.has("drive") && params.text("drive") == "jump" ? 1 : 0;
    return dynamics_with(keys, "leaky_integrator", transfer);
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
