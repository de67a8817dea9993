#include "compute/neurons/general_lif.hpp"

#include <fmt/core.h>

#include "compute/neurons/current_gain.hpp"
#include "compute/neurons/spiking.hpp"
#include "types/layers/layers.hpp"
#include "types/layers/neuron_keys.hpp"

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

template <class Neuron>
void set_linear_step(const LayerKeys& keys, NeuronBuilder<Neuron>& builder) {
  const Params& params = keys.params;
  Neuron& neuron = builder.neuron;
  const bool leaks = params.has("tau");
  const PerNeuron leak = leaks ? step_share(keys, "tau") : 0;
  const PerNeuron whole = steady_rise(keys, leak);
  builder.set(neuron.leak, leak);
  builder.set(neuron.offset, PerNeuron::of(std::multiplies(), leak, keys["rest"]));
  if (!params.has("tau_synapse")) return builder.set(neuron.from_drive, whole);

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
  builder.set(neuron.current_approach, approach);
  builder.set(neuron.from_current, past);
  builder.set(neuron.from_drive, PerNeuron::of(std::minus(), whole, past));
}

PerNeuron firing_level(const LayerKeys& keys) {
  const auto next_float = [](double own) {
    return std::nextafter(static_cast<float>(own), std::numeric_limits<float>::infinity());
  };
  return keys.params.text("fires") == "at" ? keys["threshold"] : PerNeuron::of(next_float, keys["threshold"]);
}

template <class Neuron>
void set_firing_rule(const LayerKeys& keys, NeuronBuilder<Neuron>& builder) {
  const Params& params = keys.params;
  Neuron& neuron = builder.neuron;
  const PerNeuron threshold = keys["threshold"];
  const PerNeuron reset = keys["reset"];
  const PerNeuron span = PerNeuron::of(std::minus(), threshold, reset);
  const std::string& rule = params.text("after_spike");
  neuron.subtracts = rule != "set";
  neuron.counts = params.text("spikes") == "many";
  neuron.fires_at_threshold = params.text("fires") == "at";
  if (neuron.counts && span.least() <= 0) params.fail("spikes", "many needs a threshold above the reset");
  builder.set(neuron.level, firing_level(keys));
  builder.set(neuron.reset, reset);
  if (neuron.counts) builder.set(neuron.span, span);
  if (neuron.subtracts) builder.set(rule == "subtract" ? neuron.drop : neuron.late_drop, span);
}

template <bool HasCurrent, bool Binary>
Dynamics general_dynamics(const LayerKeys& keys) {
  NeuronBuilder<GeneralLifNeuron<HasCurrent, Binary>> builder(keys.layer);
  set_linear_step(keys, builder);
  if (keys.params.has("threshold")) set_firing_rule(keys, builder);
  if (keys.params.has("floor")) builder.set(builder.neuron.least, keys["floor"]);
  std::vector<std::string> states{"v"};
  if (HasCurrent) states.emplace_back("current");
  Dynamics dynamics = builder.dynamics(states, {keys["start"]});
  dynamics.counts_spikes = builder.neuron.counts;
  return dynamics;
}

// To set V at the end of the next step is to be refractory for that step.
Dynamics refractory_dynamics(const LayerKeys& keys) {
  const Params& params = keys.params;
  if (params.text("method") != "euler" || params.text("spikes") != "one" || params.has("floor"))
    params.fail("after_spike", "set_next needs the method euler, single spikes and no floor");
  const PerNeuron leak = params.has("tau") ? step_share(keys, "tau") : 0;
  const PerNeuron share = params.has("tau_synapse") ? step_share(keys, "tau_synapse") : 1;
  NeuronBuilder<CurrentLifNeuron> builder(keys.layer);
  CurrentLifNeuron& neuron = builder.neuron;
  neuron.firing.refractory_steps = 1;
  builder.set(neuron.approach, leak);
  builder.set(neuron.current_gain, PerNeuron::of(std::multiplies(), steady_rise(keys, leak), share));
  builder.set(neuron.current_decay, PerNeuron::of(std::minus(), PerNeuron(1), share));
  builder.set(neuron.firing.threshold, firing_level(keys));
  builder.set(neuron.firing.rest, keys["rest"]);
  builder.set(neuron.firing.reset, keys["reset"]);
  return builder.dynamics({"v", "refractory_steps", "decayed_drive"}, {keys["start"]});
}

Dynamics build_general_lif(Params& params, const Layer& layer, const Model& model) {
  const LayerKeys keys(params, layer, model);
  // The resolved params have every default, and must run too.
  const auto needs = [&params](const std::string& key, const std::string& other) {
    if (!params.has(other) && params.text(key) != params.find_key(key)->default_text)
      params.fail(key, "this has no effect without the key " + other);
  };
  needs("rest", "tau");
  for (const char* key : {"reset", "after_spike", "fires", "spikes"}) needs(key, "threshold");
  if (params.text("after_spike") == "set_next") return refractory_dynamics(keys);
  if (!params.has("threshold") || params.text("spikes") == "many") return general_dynamics<true, false>(keys);
  return params.has("tau_synapse") ? general_dynamics<true, true>(keys) : general_dynamics<false, true>(keys);
}

}  // namespace

void add_general_lif_layer(Registry& registry) {
  registry.layers.add(
      {"general_lif",
       "The neurons of NIR and of spiking libraries: tau · dV/dt = rest − V + gain · I, and tau_synapse · "
       "dI/dt = G − I.",
       {time_constant_key("tau", "The membrane time constant.").optional("no leak: dV/dt = gain · I"),
        time_constant_key("tau_synapse", "The time constant of the current.").optional("I = G"),
        neuron_key("gain", "The resistance.").fallback("1"),
        neuron_key("rest", "The potential without input.").fallback("0"),
        neuron_key("threshold", "Where a neuron fires.").optional("it never does, and A = V"),
        Key::choice("fires", "Whether V must be above the threshold, or at least at it.", {"above", "at"})
            .fallback("above"),
        neuron_key("reset", "V after a spike.").fallback("0"),
        Key::choice("after_spike",
                    "subtract takes threshold − reset off V instead. subtract_next does so in the next step, after "
                    "its decay. set_next also loses the next step's input.",
                    {"set", "set_next", "subtract", "subtract_next"})
            .fallback("set"),
        Key::choice("spikes", "With many, A counts how often threshold − reset could be taken off.", {"one", "many"})
            .fallback("one"),
        neuron_key("floor", "The least V.").optional("no bound"),
        Key::choice("method",
                    "euler steps I first, and then V with the new I; euler_lagging takes the old one. exact solves "
                    "both for a G that lasts the step.",
                    {"euler", "euler_lagging", "exact"})
            .fallback("euler"),
        neuron_key("start", "V before the first step, and after a restart.").fallback("0")},
       build_general_lif});
}

}  // namespace gsyn
