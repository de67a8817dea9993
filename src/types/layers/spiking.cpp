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
          "Leaky integrate-and-fire (LIF) neurons. Each step computes V += (dt / tau) · (rest + G − V). Where V ≥ "
          "threshold, A = 1 and V is reset in the same step.",
          Keys{membrane_key()} + firing_keys("1", "0", "0") +
              Keys{Key::choice("decay",
                               "The share of the way to rest + G that V goes in a step: dt / tau for `euler`, and 1 − "
                               "exp(−dt / tau) for `exact`.",
                               {"euler", "exact"})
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

Key steady_current_key() {
  return neuron_key("bias", "A constant input current, in the unit of V. By itself, the bias draws V to rest + bias.")
      .fallback("0");
}

Keys receptor_keys(const std::string& excitatory, const std::string& inhibitory, const std::string& what) {
  return {time_constant_key("tau_excitatory", "The time constant of the excitatory " + what + ", in the unit of `dt`.")
              .fallback(excitatory),
          time_constant_key("tau_inhibitory", "The time constant of the inhibitory " + what + ", in the unit of `dt`.")
              .fallback(inhibitory)};
}

LayerType current_lif() {
  return firing_type(
      "current_lif",
      "LIF neurons with an exponentially decaying synaptic current. Each step adds G to the current I, and then solves "
      "tau · dV/dt = rest + bias + I − V and tau_synapse · dI/dt = −I exactly. The channel `injected` adds to the "
      "bias.",
      Keys{membrane_key(),
           time_constant_key("tau_synapse",
                             "The time constant with which the synaptic current decays, in the unit of `dt`."),
           steady_current_key()} +
          firing_keys("1", "0", "0"));
}

LayerType receptor_lif() {
  return firing_type("receptor_lif",
                     "LIF neurons with separate excitatory and inhibitory synaptic currents. Each step adds the two "
                     "channels to the currents Ie and Ii, which decay exponentially, and solves tau · dV/dt = rest + "
                     "bias + Ie − Ii − V. The channel `injected` adds to the bias.",
                     Keys{membrane_key()} + receptor_keys("5", "10", "current") + Keys{steady_current_key()} +
                         firing_keys("1", "0", "0"));
}

LayerType alpha_lif() {
  return firing_type("alpha_lif",
                     "LIF neurons with alpha-shaped synaptic currents. A spike through a weight w starts the current w "
                     "· (t / T) · exp(1 − t / T), where T is `tau_excitatory` or `tau_inhibitory`. The current peaks "
                     "at w when t = T. The channel `injected` adds to the bias.",
                     Keys{membrane_key()} + receptor_keys("2", "2", "current") + Keys{steady_current_key()} +
                         firing_keys("1", "0", "0"));
}

LayerType adaptive_lif() {
  return firing_type(
      "adaptive_lif",
      "LIF neurons whose threshold rises with each spike. Each step solves tau · dV/dt = rest + G − V exactly, and a "
      "neuron fires where V ≥ threshold + adaptation.",
      Keys{membrane_key(),
           neuron_key("threshold_jump",
                      "The amount by which each spike raises the neuron's threshold, through the state `adaptation`.")
               .fallback("0.1"),
           time_constant_key(
               "tau_threshold",
               "The time constant with which a raised threshold decays back to `threshold`, in the unit of `dt`.")
               .fallback("200")} +
          firing_keys("1", "0", "0"));
}

LayerType nmda_lif() {
  return firing_type(
      "nmda_lif",
      "LIF neurons with AMPA, GABA and NMDA conductances. The channels `excitatory`, `inhibitory` and `nmda` open "
      "these conductances, in multiples of the leak conductance, and tau · dV/dt = rest − V + Σ g · (reversal − V). "
      "The channel `injected` adds a current. The defaults are in mV and ms.",
      Keys{membrane_key().fallback("20")} + firing_keys("-55", "-70", "2") + receptor_keys("2", "10", "conductance") +
          Keys{time_constant_key("tau_nmda",
                                 "The time constant with which the NMDA conductance decays, in the unit of `dt`.")
                   .fallback("100"),
               time_constant_key(
                   "tau_nmda_rise",
                   "The time constant with which the NMDA conductance rises after a spike, in the unit of `dt`.")
                   .fallback("2"),
               size_key("magnesium",
                        "The concentration of magnesium, in mM. The NMDA conductance is divided by 1 + magnesium / "
                        "3.57 · exp(−0.062 · V).")
                   .fallback("1"),
               neuron_key("reversal_excitatory", "The reversal potential of the AMPA and NMDA conductances.")
                   .fallback("0"),
               neuron_key("reversal_inhibitory", "The reversal potential of the GABA conductance.").fallback("-80")});
}

}  // namespace

void add_spiking_layers(Registry& registry) {
  for (const auto& describe : {lif, current_lif, receptor_lif, alpha_lif, adaptive_lif, nmda_lif})
    registry.layers.add(describe());
}

}  // namespace gsyn
