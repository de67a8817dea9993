// The layers whose activity is a function of their drive or their potential.

#include "types/layers/layers.hpp"
#include "types/layers/transfer_keys.hpp"

namespace gsyn {
namespace {

LayerType linear() {
  const auto build = [](Params& params, const Layer& layer, const Model& model) {
    return dynamics_of({params, layer, model}, "linear");
  };
  return {"linear", "A = G, where G = excitatory − inhibitory.", {}, build, false, equations::built_in_text("linear")};
}

LayerType rate() {
  const auto build = [](Params& params, const Layer& layer, const Model& model) {
    const LayerKeys keys{params, layer, model};
    keys.only_for("power", params.has("v"), "a layer with the key v");
    Transfer transfer = read_transfer(keys);
    if (!params.has("v")) return dynamics_with(keys, "rate", transfer);
    transfer.values["multiplies"] = params.text("v") == "product" ? 1 : 0;
    transfer.values["divides"] = params.text("v") == "quotient" ? 1 : 0;
    return dynamics_with(keys, "combining", transfer, {{"power", keys.or_else("power", 1).is(1) ? "none" : "some"}});
  };
  const Keys own{Key::choice("v", "Keeps V as a state, and makes it so of the excitatory and the inhibitory channel.",
                             {"difference", "product", "quotient"})
                     .optional("the difference, which is not kept"),
                 Key::number("power", "Then raises V to this.").optional("1")};
  return {"rate",
          "A = transfer(V), with V = G. By default that is max(G, 0).",
          transfer_keys("soft") + own,
          build,
          false,
          equations::built_in_text("rate")};
}

LayerType integrator() {
  const auto build = [](Params& params, const Layer& layer, const Model& model) {
    return dynamics_of({params, layer, model}, "integrator");
  };
  return {"integrator", "V += dt · G; A = V.", {}, build, false, equations::built_in_text("integrator")};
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
  return {"leaky_integrator",
          "dV/dt = G − V / tau, solved exactly over each step; A = transfer(V).",
          Keys{time_constant_key("tau", "The time constant of the leak.")} + transfer_keys("linear") + own,
          build,
          false,
          equations::built_in_text("leaky_integrator", {{"transfer", "linear"}})};
}

}  // namespace

void add_rate_layers(Registry& registry) {
  for (const auto& describe : {linear, rate, integrator, leaky_integrator}) registry.layers.add(describe());
}

}  // namespace gsyn
