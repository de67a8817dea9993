// The integrate-and-fire layers.

#include <fmt/core.h>

#include "types/layers/firing_keys.hpp"
#include "types/layers/layers.hpp"

namespace gsyn {
namespace {

Dynamics build_lif(Params& params, const Layer& layer, const Model& model) {
  const LayerKeys keys{params, layer, model};
  if (const double tau = keys.read("tau").least(); params.text("decay") != "exact" && tau < keys.dt)
    params.warn("tau", fmt::format("tau {} is below dt {}, so V overshoots G on every step", tau, keys.dt));
  const ParameterValues firing = read_firing(keys);
  const bool is_plain = keys["rest"].is(0) && firing.at("reset").is(0) && firing.at("refractory").is(0);
  return dynamics_of(
      keys, is_plain ? "plain_lif" : "lif",
      {{"share", params.text("decay")}, {"plain_reset", firing.at("subtracts").is(1) ? "subtract" : "zero"}}, firing);
}

LayerType lif() {
  return {"lif",
          "Leaky integrate-and-fire: V += (dt / tau) · (rest + G − V); A = 1 where V ≥ threshold, and V is reset in "
          "that step.",
          Keys{membrane_key()} + firing_keys("1", "0", "0") +
              Keys{Key::choice("decay", "exact puts 1 − exp(−dt / tau) in place of dt / tau.", {"euler", "exact"})
                       .fallback("euler")},
          build_lif,
          false,
          equations::built_in_text("lif")};
}

// Its definition has its name, and its keys are that one's parameters.
LayerType firing_type(const std::string& name, std::string doc, Keys keys) {
  const auto build = [name](Params& params, const Layer& layer, const Model& model) {
    const LayerKeys own{params, layer, model};
    return dynamics_of(own, name, {}, read_firing(own));
  };
  return {name, std::move(doc), std::move(keys), build, false, equations::built_in_text(name)};
}

Key steady_current_key() { return neuron_key("bias", "A steady current.").fallback("0"); }

Keys receptor_keys(const std::string& excitatory, const std::string& inhibitory, const std::string& what) {
  return {
      time_constant_key("tau_excitatory", "The time constant of the excitatory " + what + ".").fallback(excitatory),
      time_constant_key("tau_inhibitory", "The time constant of the inhibitory " + what + ".").fallback(inhibitory)};
}

LayerType current_lif() {
  return firing_type(
      "current_lif",
      "LIF with a synaptic current. Each step adds G to the current I, and then solves tau · dV/dt = rest + bias + "
      "I − V and tau_synapse · dI/dt = −I exactly. The channel injected adds to the bias.",
      Keys{membrane_key(), time_constant_key("tau_synapse", "The time constant of the current."),
           steady_current_key()} +
          firing_keys("1", "0", "0"));
}

LayerType receptor_lif() {
  return firing_type("receptor_lif",
                     "Like current_lif, with a current and a time constant for each of the two channels.",
                     Keys{membrane_key()} + receptor_keys("5", "10", "current") + Keys{steady_current_key()} +
                         firing_keys("1", "0", "0"));
}

LayerType alpha_lif() {
  return firing_type(
      "alpha_lif",
      "LIF with alpha synapses. A spike through a weight w starts a current of w · (t / T) · exp(1 − t / "
      "T), which peaks at w after its channel's time constant T. The channel injected adds to the bias.",
      Keys{membrane_key()} + receptor_keys("2", "2", "current") + Keys{steady_current_key()} +
          firing_keys("1", "0", "0"));
}

LayerType adaptive_lif() {
  return firing_type(
      "adaptive_lif",
      "LIF whose threshold rises with each spike. It solves tau · dV/dt = rest + G − V exactly, and "
      "fires where V ≥ threshold + adaptation.",
      Keys{membrane_key(), neuron_key("threshold_jump", "What a spike adds to the adaptation.").fallback("0.1"),
           time_constant_key("tau_threshold", "The time constant of the adaptation.").fallback("200")} +
          firing_keys("1", "0", "0"));
}

LayerType nmda_lif() {
  return firing_type(
      "nmda_lif",
      "LIF with AMPA, GABA and NMDA conductances, in the channels excitatory, inhibitory and nmda. They are in units "
      "of the leak, as in conductance_lif. The NMDA conductance rises and decays, and is divided by 1 + magnesium / "
      "3.57 · exp(−0.062 · V). The channel injected adds a current. The defaults are in mV and ms.",
      Keys{membrane_key().fallback("20")} + firing_keys("-55", "-70", "2") + receptor_keys("2", "10", "conductance") +
          Keys{time_constant_key("tau_nmda", "The time constant with which the NMDA conductance decays.")
                   .fallback("100"),
               time_constant_key("tau_nmda_rise", "The time constant with which it rises.").fallback("2"),
               size_key("magnesium", "The concentration of magnesium, in mM.").fallback("1"),
               neuron_key("reversal_excitatory", "The potential that AMPA and NMDA pull V to.").fallback("0"),
               neuron_key("reversal_inhibitory", "The potential that GABA pulls V to.").fallback("-80")});
}

}  // namespace

void add_spiking_layers(Registry& registry) {
  for (const auto& describe : {lif, current_lif, receptor_lif, alpha_lif, adaptive_lif, nmda_lif})
    registry.layers.add(describe());
}

}  // namespace gsyn
