// The spiking layers that are driven by G = excitatory − inhibitory.

#include <fmt/core.h>

#include "compute/neurons/current_gain.hpp"
#include "types/layers/firing_keys.hpp"
#include "types/layers/layers.hpp"

namespace gsyn {
namespace {

Key membrane_key() { return time_constant_key("tau", "The membrane time constant, in the unit of dt."); }

Dynamics build_lif(Params& params, const Layer& layer, const Model& model) {
  const LayerKeys keys(params, layer, model);
  const PerNeuron tau = keys["tau"];
  const bool exact = params.text("decay") == "exact";
  if (!exact && tau.least() < keys.dt) {
    params.warn("tau", fmt::format("tau {} is below dt {}, so V overshoots G on every step", tau.least(), keys.dt));
  }
  const PerNeuron approach = exact ? keys.approach(tau) : keys.dt_over(tau);
  const FiringValues firing(keys);
  if (firing.rest.is(0) && firing.reset.is(0) && firing.refractory_steps.is(0)) {
    NeuronBuilder<LifNeuron> builder(layer);
    builder.neuron.kept_excess = firing.subtracts ? 1 : 0;
    builder.set(builder.neuron.approach, approach);
    builder.set(builder.neuron.threshold, firing.threshold);
    return builder.dynamics({"v"}, {firing.start});
  }
  NeuronBuilder<RefractoryLifNeuron> builder(layer);
  builder.set(builder.neuron.approach, approach);
  firing.set(builder);
  return builder.dynamics({"v", "refractory_steps"}, {firing.start});
}

LayerType lif() {
  return {"lif",
          "Leaky integrate-and-fire: V += (dt / tau) · (rest + G − V); A = 1 where V ≥ threshold, and V is reset in "
          "that step.",
          Keys{membrane_key()} + firing_keys("1", "0", "0") +
              Keys{Key::choice("decay", "exact puts 1 − exp(−dt / tau) in place of dt / tau.", {"euler", "exact"})
                       .fallback("euler")},
          build_lif};
}

Dynamics build_current_lif(Params& params, const Layer& layer, const Model& model) {
  const LayerKeys keys(params, layer, model);
  const PerNeuron tau = keys["tau"];
  const PerNeuron tau_synapse = keys["tau_synapse"];
  const FiringValues firing(keys);
  NeuronBuilder<CurrentLifNeuron> builder(layer);
  builder.set(builder.neuron.approach, keys.approach(tau));
  builder.set(builder.neuron.current_gain, PerNeuron::of(std::bind_front(current_gain, keys.dt), tau, tau_synapse));
  builder.set(builder.neuron.current_decay, keys.decay(tau_synapse));
  builder.set(builder.neuron.bias, keys["bias"]);
  firing.set(builder);
  return builder.dynamics({"v", "refractory_steps", "current"}, {firing.start});
}

Key bias_key() { return neuron_key("bias", "A steady current.").fallback("0"); }

LayerType current_lif() {
  return {"current_lif",
          "LIF with a synaptic current. Each step adds G to the current I, and then solves tau · dV/dt = rest + bias + "
          "I − V and tau_synapse · dI/dt = −I exactly.",
          Keys{membrane_key(), time_constant_key("tau_synapse", "The time constant of the current."), bias_key()} +
              firing_keys("1", "0", "0"),
          build_current_lif};
}

Dynamics build_izhikevich(Params& params, const Layer& layer, const Model& model) {
  const LayerKeys keys(params, layer, model);
  if (keys.dt > 1) params.warn("type", fmt::format("its time is in ms, and a dt of {} is too long for it", keys.dt));
  const PerNeuron b = keys["b"];
  const PerNeuron start = keys["start"];
  NeuronBuilder<IzhikevichNeuron> builder(layer);
  builder.neuron.dt = static_cast<float>(keys.dt);
  builder.set(builder.neuron.a, keys["a"]);
  builder.set(builder.neuron.b, b);
  builder.set(builder.neuron.c, keys["c"]);
  builder.set(builder.neuron.d, keys["d"]);
  builder.set(builder.neuron.bias, keys["bias"]);
  return builder.dynamics({"v", "u"}, {start, PerNeuron::of(std::multiplies(), b, start)});
}

LayerType izhikevich() {
  return {
      "izhikevich",
      "Izhikevich's neuron, in mV and ms. Euler steps of dV/dt = 0.04 V² + 5 V + 140 − u + bias + G and du/dt = a · "
      "(b · V − u); where V ≥ 30, A = 1, V = c and u += d. The defaults give regular spiking.",
      {neuron_key("a", "The rate of recovery.").fallback("0.02"),
       neuron_key("b", "How recovery follows V.").fallback("0.2"), neuron_key("c", "V after a spike.").fallback("-65"),
       neuron_key("d", "What a spike adds to u.").fallback("8"), bias_key(),
       neuron_key("start", "V before the first step, and after a restart. u starts at b · V.").fallback("-65")},
      build_izhikevich};
}

Dynamics build_poisson(Params& params, const Layer& layer, const Model& model) {
  const LayerKeys keys(params, layer, model);
  const PerNeuron rate = keys["rate"];
  constexpr double rounding = 1e-9;
  if (rate.most() * keys.dt > 1 + rounding) {
    params.fail("rate", fmt::format("found {}, expected at most 1 / dt = {:g}. Rates are per unit of time: with dt in "
                                    "ms, 20 Hz is 0.02",
                                    rate.most(), 1 / keys.dt));
  }
  const RandomStream random(model.simulation.seed, layer.name);
  NeuronBuilder<PoissonNeuron> builder(layer, {{}, random, 0, static_cast<float>(keys.dt)});
  builder.set(builder.neuron.rate, rate);
  return builder.random_dynamics({});
}

LayerType poisson() {
  return {"poisson",
          "Random spikes: A = 1 with probability (rate + G) · dt, so connections into it set its rate.",
          {size_key("rate", "Spikes per unit of time, at most 1 / dt.").fallback("0")},
          build_poisson};
}

}  // namespace

void add_spiking_layers(Registry& registry) {
  for (const auto& describe : {poisson, lif, current_lif, izhikevich}) registry.layers.add(describe());
}

}  // namespace gsyn
