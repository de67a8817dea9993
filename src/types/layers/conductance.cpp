#include "compute/neurons/conductance.hpp"

#include <fmt/core.h>

#include "types/layers/firing_keys.hpp"
#include "types/layers/layers.hpp"

namespace gsyn {
namespace {

struct SynapseDefaults {
  std::string channel;
  std::string reversal;
  std::string tau;
};

std::array<SynapseDefaults, 3> synapse_defaults() {
  return {{{"excitatory", "0", "5"}, {"inhibitory", "-80", "10"}, {"slow_inhibitory", "-90", "100"}}};
}

float read_noise_share(const Params& params, std::size_t synapse) {
  const Value& list = params.value("noise_shares");
  const double share = list.items.size() == 3 ? list.items[synapse].number().value_or(-1) : -1;
  if (share < 0 || share > 1) params.reject("noise_shares", list);
  return static_cast<float>(share);
}

template <class Neuron>
Dynamics conductance_dynamics(const LayerKeys& keys, const Neuron& start) {
  const Params& params = keys.params;
  NeuronBuilder builder(keys.layer, start);
  ConductanceNeuron& neuron = builder.neuron;
  const FiringValues firing(keys);
  firing.set(builder);
  builder.set(neuron.dt_over_tau, keys.dt_over(keys["tau"]));
  builder.set(neuron.adaptation_decay, keys.decay(keys["tau_threshold"]));
  builder.set(neuron.threshold_jump, keys["threshold_jump"]);
  builder.set(neuron.slow_jump, keys["slow_inhibitory_jump"]);

  std::vector<std::string> states{"v", "refractory_steps", "adaptation"};
  std::vector<std::string> channels;
  for (const SynapseDefaults& defaults : synapse_defaults()) {
    ConductanceNeuron::Synapse& synapse = neuron.synapses.at(channels.size());
    const std::string& channel = channels.emplace_back(defaults.channel);
    const PerNeuron tau = keys["tau_" + channel];
    const PerNeuron noise = keys["noise_" + channel];
    builder.set(synapse.reversal, keys["reversal_" + channel]);
    builder.set(synapse.decay, keys.decay(tau));
    builder.set(synapse.step_mean, PerNeuron::of(std::divides(), keys.approach(tau), keys.dt_over(tau)));
    builder.set(synapse.noise, noise);
    if (params.has("noise_shares")) synapse.noise_share = read_noise_share(params, channels.size() - 1);
    neuron.noisy |= !noise.is(0);
    states.push_back("g_" + channel);
  }
  const PerNeuron chance = PerNeuron::of(std::multiplies(), keys["noise_rate"], PerNeuron(keys.dt));
  if (neuron.noisy && chance.most() > 1)
    params.fail("noise_rate",
                fmt::format("found {:g}, expected at most 1 / dt = {:g}", chance.most() / keys.dt, 1 / keys.dt));
  for (const std::string key : {"noise_rate", "noise_shares"}) {
    if (!neuron.noisy && params.given(key))
      params.warn(key, key + " has no effect while the noise of each channel is 0");
  }
  if (neuron.noisy) builder.set(neuron.noise_chance, chance);

  Dynamics dynamics = builder.random_dynamics(states, {firing.start});
  dynamics.channels = channels;
  dynamics.channels.insert(dynamics.channels.end(), {"gap", "gap_strength"});
  if (!params.has("gaps") || params.text("gaps") == "junctions") dynamics.gap_channel = ConductanceNeuron::gap;
  return dynamics;
}

// After the first, by CappedConductanceNeuron::Method.
std::vector<std::string> conductance_methods() { return {"mean", "end_of_step", "heun", "arma", "arma_lagging"}; }

Dynamics build_conductance(Params& params, const Layer& layer, const Model& model) {
  const LayerKeys keys(params, layer, model);
  const ConductanceNeuron plain{{}, RandomStream(model.simulation.seed, layer.name)};
  const std::size_t method = params.has("method") ? params.lookup("method", "choice", Names(conductance_methods())) : 0;
  keys.only_for("cap", method > 0, "another method than mean");
  if (method == 0) return conductance_dynamics(keys, plain);
  const CappedConductanceNeuron capped{plain, static_cast<CappedConductanceNeuron::Method>(method - 1),
                                       params.has("cap") ? params.single("cap") : std::numeric_limits<float>::max()};
  return conductance_dynamics(keys, OnTile<CappedConductanceNeuron>{capped, {}});
}

}  // namespace

void add_conductance_layer(Registry& registry) {
  Keys keys = Keys{time_constant_key("tau", "The membrane time constant without input.").fallback("20")} +
              firing_keys("-55", "-70", "2");
  for (const SynapseDefaults& synapse : synapse_defaults()) {
    keys =
        keys +
        Keys{neuron_key("reversal_" + synapse.channel, "The potential that it pulls V to.").fallback(synapse.reversal),
             time_constant_key("tau_" + synapse.channel, "The time constant of its conductance.").fallback(synapse.tau),
             size_key("noise_" + synapse.channel, "A noise event opens it by a uniform amount up to this.")
                 .fallback("0")};
  }
  keys = keys +
         Keys{size_key("noise_rate", "Noise events per unit of time, for each neuron and channel.").fallback("0.25"),
              neuron_key("threshold_jump", "What a spike adds to the threshold.").fallback("0"),
              time_constant_key("tau_threshold", "The time constant with which that decays.").fallback("10"),
              size_key("slow_inhibitory_jump", "What a spike adds to the neuron's own slow conductance.").fallback("0"),
              Key::custom("noise_shares", "Multiply noise_rate for each of the three channels.",
                          "three numbers from 0 to 1")
                  .optional("[1, 1, 1]"),
              Key::choice("method",
                          "mean takes each conductance's mean over the step. The others are those of "
                          "PetaVision: see petavision.md.",
                          conductance_methods())
                  .optional("mean"),
              Key::number("cap", "The most that each conductance keeps, with those others.").optional("no bound"),
              Key::choice("gaps", "With channels, connections deliver to gap and gap_strength as to any channel.",
                          {"junctions", "channels"})
                  .optional("junctions")};
  registry.layers.add(
      {"conductance_lif",
       "LIF whose channels open conductances. Each step adds the channels excitatory, inhibitory and slow_inhibitory "
       "to their g, in units of the leak, and follows tau · dV/dt = rest − V + Σ g · (reversal − V). A connection into "
       "the channel gap adds w · (V of pre − V). The defaults are in mV and ms.",
       keys, build_conductance});
}

}  // namespace gsyn
