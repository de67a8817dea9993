// The layers whose activity is a function of their drive or their potential.

#include "types/layers/layers.hpp"
#include "types/layers/transfer_keys.hpp"

namespace gsyn {
namespace {

LayerType linear() {
  const auto build = [](Params& params, const Layer& layer, const Model& model) {
    return dynamics_of({params, layer, model}, "linear");
  };
  return {"linear", "Passes its drive on unchanged: A = G, where G = excitatory − inhibitory.",
          {},       build,
          false,    equations::built_in_text("linear")};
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
  const Keys own{
      Key::choice("v",
                  "Keeps V as a state, and sets V to excitatory − inhibitory, excitatory · inhibitory or excitatory / "
                  "inhibitory.",
                  {"difference", "product", "quotient"})
          .optional("V = G, and V is not kept"),
      Key::number("power", "The exponent to which V is raised before `transfer`. This key needs the key `v`.")
          .optional("1")};
  return {"rate",
          "Rate neurons without memory: A = transfer(V), with V = G. The defaults give a ReLU, max(G, 0).",
          transfer_keys("soft") + own,
          build,
          false,
          equations::built_in_text("rate")};
}

LayerType integrator() {
  const auto build = [](Params& params, const Layer& layer, const Model& model) {
    return dynamics_of({params, layer, model}, "integrator");
  };
  return {"integrator",
          "Sums its drive over time: V += dt · G, and A = V. An integrator can count the spikes of an output layer.",
          {},
          build,
          false,
          equations::built_in_text("integrator")};
}

LayerType leaky_integrator() {
  const auto build = [](Params& params, const Layer& layer, const Model& model) {
    const LayerKeys keys{params, layer, model};
    Transfer transfer = read_transfer(keys);
    transfer.values["jumps"] = params.has("drive") && params.text("drive") == "jump" ? 1 : 0;
    return dynamics_with(keys, "leaky_integrator", transfer);
  };
  const Keys own{Key::choice("drive",
                             "How the drive enters. `current` follows dV/dt = G − V / tau. `jump` sets V to V · "
                             "exp(−dt / tau) + G on each step.",
                             {"current", "jump"})
                     .optional("current"),
                 start_key()};
  return {"leaky_integrator",
          "Sums its drive with a leak: dV/dt = G − V / tau, and A = transfer(V). The equation is solved exactly over "
          "each step.",
          Keys{time_constant_key("tau", "The time constant with which V decays, in the unit of `dt`.")} +
              transfer_keys("linear") + own,
          build,
          false,
          equations::built_in_text("leaky_integrator", {{"transfer", "linear"}})};
}

}  // namespace

void add_rate_layers(Registry& registry) {
  for (const auto& describe : {linear, rate, integrator, leaky_integrator}) registry.layers.add(describe());
}

}  // namespace gsyn
