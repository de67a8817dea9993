#include <fmt/core.h>

#include "neurons/current_gain.hpp"
#include "types/layers/layers.hpp"
#include "types/layers/neurons.hpp"

namespace gsyn {
namespace {

// The share of the way to its target that a variable goes in a step.
PerNeuron step_share(const LayerKeys& keys, const std::string& key) {
  const PerNeuron tau = keys[key];
  if (keys.params.text("method") == "exact") return keys.approach(tau);
  constexpr double rounding = 1e-6;
  if (tau.least() < keys.dt * (1 - rounding))
    keys.params.warn(key, fmt::format("{} {} is below dt {}, so every step overshoots", key, tau.least(), keys.dt));
  return keys.dt_over(tau);
}

// What a steady G of 1 adds to V in a step.
PerNeuron steady_rise(const LayerKeys& keys, const PerNeuron& leak) {
  return PerNeuron::of(std::multiplies(), keys["gain"], keys.params.has("tau") ? leak : keys.dt);
}

ParameterValues linear_step(const LayerKeys& keys) {
  const Params& params = keys.params;
  const bool leaks = params.has("tau");
  const PerNeuron leak = leaks ? step_share(keys, "tau") : 0;
  const PerNeuron whole = steady_rise(keys, leak);
  ParameterValues values{
      {"leak", leak}, {"offset", PerNeuron::of(std::multiplies(), leak, keys["rest"])}, {"from_drive", whole}};
  if (!params.has("tau_synapse")) return values;

  // Of `whole`, the part `past` comes through the current of the step before.
  const PerNeuron approach = step_share(keys, "tau_synapse");
  PerNeuron past = whole;
  if (params.text("method") == "euler")
    past = PerNeuron::of([](double all, double share) { return all * (1 - share); }, whole, approach);
  if (params.text("method") == "exact") {
    const PerNeuron tau_synapse = keys["tau_synapse"];
    past = PerNeuron::of(std::multiplies(), keys["gain"],
                         leaks ? PerNeuron::of(std::bind_front(current_gain, keys.dt), keys["tau"], tau_synapse)
                               : PerNeuron::of(std::multiplies(), tau_synapse, approach));
  }
  values["from_drive"] = PerNeuron::of(std::minus(), whole, past);
  values.insert({{"current_share", approach}, {"from_current", past}});
  return values;
}

PerNeuron firing_level(const LayerKeys& keys) {
  const auto next_float = [](double own) {
    return std::nextafter(static_cast<float>(own), std::numeric_limits<float>::infinity());
  };
  return keys.params.text("fires") == "at" ? keys["threshold"] : PerNeuron::of(next_float, keys["threshold"]);
}

Dynamics firing_dynamics(const LayerKeys& keys) {
  const Params& params = keys.params;
  const PerNeuron span = PerNeuron::of(std::minus(), keys["threshold"], keys["reset"]);
  const std::string rule = params.text("after_spike");
  const bool counts = params.text("spikes") == "many";
  if (counts && span.least() <= 0) params.fail("spikes", "many needs a threshold above the reset");
  ParameterValues values = linear_step(keys);
  values.insert({{"level", firing_level(keys)},
                 {"span", span},
                 {"subtracts", rule != "set" ? 1 : 0},
                 {"fires_at", params.text("fires") == "at" ? 1 : 0}});
  if (rule != "set") values[rule == "subtract" ? "drop" : "late_drop"] = span;
  Dynamics dynamics = dynamics_of(keys, counts ? "general_counting" : "general_lif",
                                  {{"current", params.has("tau_synapse") ? "some" : "none"}}, values);
  dynamics.counts_spikes = counts;
  return dynamics;
}

Dynamics refractory_dynamics(const LayerKeys& keys) {
  const Params& params = keys.params;
  if (params.text("method") != "euler" || params.text("spikes") != "one" || params.has("floor"))
    params.fail("after_spike", "set_next needs the method euler, single spikes and no floor");
  const PerNeuron leak = params.has("tau") ? step_share(keys, "tau") : 0;
  const PerNeuron share = params.has("tau_synapse") ? step_share(keys, "tau_synapse") : 1;
  return dynamics_of(keys, "general_set_next", {},
                     {{"leak", leak},
                      {"from_current", PerNeuron::of(std::multiplies(), steady_rise(keys, leak), share)},
                      {"kept", PerNeuron::of(std::minus(), PerNeuron(1), share)},
                      {"level", firing_level(keys)}});
}

Dynamics build_general_lif(Params& params, const Layer& layer, const Model& model) {
  const LayerKeys keys{params, layer, model};
  // The resolved params have every default, and must run too.
  const auto needs = [&params](const std::string& key, const std::string& other) {
    if (!params.has(other) && params.text(key) != params.find_key(key)->default_text)
      params.fail(key, "this has no effect without the key " + other);
  };
  needs("rest", "tau");
  for (const char* key : {"reset", "after_spike", "fires", "spikes"}) needs(key, "threshold");
  if (params.text("after_spike") == "set_next") return refractory_dynamics(keys);
  return params.has("threshold") ? firing_dynamics(keys)
                                 : dynamics_of(keys, "general_integrator", {}, linear_step(keys));
}

}  // namespace

void add_general_lif_layer(Registry& registry) {
  registry.layers.add(
      {"general_lif",
       "Integrate-and-fire neurons with the conventions of NIR and of spiking libraries. They follow tau · dV/dt = "
       "rest − V + gain · I, where the synaptic current I follows tau_synapse · dI/dt = G − I.",
       {time_constant_key("tau", "The membrane time constant, in the unit of `dt`.")
            .optional("no leak: dV/dt = gain · I"),
        time_constant_key("tau_synapse", "The time constant of the synaptic current I, in the unit of `dt`.")
            .optional("I = G"),
        neuron_key(
            "gain",
            "The factor on the current I in tau · dV/dt = rest − V + gain · I. NIR calls this factor the resistance.")
            .fallback("1"),
        neuron_key("rest", "The resting potential, to which V decays without input. This key needs `tau`.")
            .fallback("0"),
        neuron_key("threshold",
                   "The potential at which a neuron fires. The key `fires` says whether V must exceed the threshold.")
            .optional("no spikes, and A = V"),
        Key::choice("fires", "The condition for a spike: V > threshold for `above`, and V ≥ threshold for `at`.",
                    {"above", "at"})
            .fallback("above"),
        neuron_key("reset",
                   "The value to which V is set after a spike. If `after_spike` subtracts, V is lowered by threshold − "
                   "reset instead.")
            .fallback("0"),
        Key::choice("after_spike",
                    "How a spike resets V. `set` sets V to `reset`, and `set_next` also holds V there through the next "
                    "step. `subtract` lowers V by threshold − reset, and `subtract_next` lowers V by that amount in "
                    "the next step, after the decay.",
                    {"set", "set_next", "subtract", "subtract_next"})
            .fallback("set"),
        Key::choice("spikes",
                    "With `many`, a neuron can fire several spikes in a step: A is the number of times that threshold "
                    "− reset fits into V − reset.",
                    {"one", "many"})
            .fallback("one"),
        neuron_key("floor", "The lower bound on V.").optional("no bound"),
        Key::choice("method",
                    "How a step is integrated. `euler` updates the current I first, and then V with the new I. "
                    "`euler_lagging` updates V with the previous step's I. `exact` solves both equations for a G that "
                    "is constant over the step.",
                    {"euler", "euler_lagging", "exact"})
            .fallback("euler"),
        start_key().fallback("0")},
       build_general_lif});
}

}  // namespace gsyn
