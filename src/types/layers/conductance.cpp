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

double read_noise_share(const Params& params, std::size_t synapse) {
  if (!params.has("noise_shares")) return 1;
  const Value& list = params.value("noise_shares");
  const double share = list.items.size() == 3 ? list.items[synapse].number().value_or(-1) : -1;
  if (share < 0 || share > 1) params.reject("noise_shares", list);
  return share;
}

// Adds each synapse's chance of a noise event in a step, and tells whether there is any noise.
bool read_noise(const LayerKeys& keys, ParameterValues& values) {
  const Params& params = keys.params;
  const PerNeuron chance = PerNeuron::of(std::multiplies(), keys["noise_rate"], PerNeuron(keys.dt));
  bool noisy = false;
  std::size_t number = 0;
  for (const SynapseDefaults& synapse : synapse_defaults()) {
    values["chance_" + synapse.channel] =
        PerNeuron::of(std::multiplies(), chance, PerNeuron(read_noise_share(params, number++)));
    noisy |= !keys["noise_" + synapse.channel].is(0);
  }
  if (noisy && chance.most() > 1)
    params.fail("noise_rate",
                fmt::format("found {:g}, expected at most 1 / dt = {:g}", chance.most() / keys.dt, 1 / keys.dt));
  for (const std::string key : {"noise_rate", "noise_shares"}) {
    if (!noisy && params.given(key)) params.warn(key, key + " has no effect while the noise of each channel is 0");
  }
  return noisy;
}

Dynamics build_conductance(Params& params, const Layer& layer, const Model& model) {
  const LayerKeys keys{params, layer, model};
  const std::string method = params.has("method") ? params.text("method") : "mean";
  keys.only_for("cap", method != "mean", "another method than mean");
  ParameterValues values = read_firing(keys);
  values["lags"] = method == "arma_lagging" ? 1 : 0;
  const equations::Choices choices{{"noise", read_noise(keys, values) ? "some" : "none"},
                                   {"capped", method == "arma_lagging" ? "arma" : method}};
  Dynamics dynamics =
      dynamics_of(keys, method == "mean" ? "conductance_lif" : "capped_conductance_lif", choices, values);
  if (!params.has("gaps") || params.text("gaps") == "junctions")
    dynamics.gap_channel = Names(dynamics.channels).find("gap");
  return dynamics;
}

}  // namespace

void add_conductance_layer(Registry& registry) {
  Keys keys = Keys{time_constant_key(
                       "tau", "The membrane time constant while no synaptic conductance is open, in the unit of `dt`.")
                       .fallback("20")} +
              firing_keys("-55", "-70", "2");
  for (const SynapseDefaults& synapse : synapse_defaults()) {
    const std::string conductance = "the " + synapse.channel + " conductance";
    keys = keys + Keys{neuron_key("reversal_" + synapse.channel, "The reversal potential of " + conductance + ".")
                           .fallback(synapse.reversal),
                       time_constant_key("tau_" + synapse.channel, "The time constant with which " + conductance +
                                                                       " decays, in the unit of `dt`.")
                           .fallback(synapse.tau),
                       size_key("noise_" + synapse.channel,
                                "Each noise event adds a uniform random amount from 0 to this value to " + conductance +
                                    ". `noise_rate` says how often.")
                           .fallback("0")};
  }
  keys =
      keys +
      Keys{
          size_key("noise_rate",
                   "The number of noise events per unit of time, for each neuron and each conductance. Keys such as "
                   "`noise_excitatory` give the events' size.")
              .fallback("0.25"),
          neuron_key("threshold_jump",
                     "The amount by which each spike raises the neuron's threshold, through the state `adaptation`.")
              .fallback("0"),
          time_constant_key(
              "tau_threshold",
              "The time constant with which a raised threshold decays back to `threshold`, in the unit of `dt`.")
              .fallback("10"),
          size_key("slow_inhibitory_jump",
                   "The amount that each spike adds to the neuron's own slow_inhibitory conductance.")
              .fallback("0"),
          Key::custom("noise_shares",
                      "Factors on `noise_rate` for the excitatory, the inhibitory and the slow_inhibitory conductance.",
                      "three numbers from 0 to 1")
              .optional("[1, 1, 1]"),
          Key::choice("method",
                      "How V is integrated. `mean` uses each conductance's mean over the step. `end_of_step` is "
                      "PetaVision's `original`, `heun` its `beginning`, `arma` its `arma` in a LIFGap, and "
                      "`arma_lagging` its `arma` in a LIF.",
                      {"mean", "end_of_step", "heun", "arma", "arma_lagging"})
              .optional("mean"),
          Key::number("cap", "The upper bound on each conductance, for every `method` but `mean`.")
              .optional("no bound"),
          Key::choice("gaps",
                      "With `junctions`, a connection into the channel `gap` is a gap junction, which adds w · (V of "
                      "pre − V). With `channels`, connections deliver activity to `gap` and `gap_strength` as to any "
                      "channel, and the current is gap − gap_strength · V.",
                      {"junctions", "channels"})
              .optional("junctions")};
  registry.layers.add(
      {"conductance_lif",
       "LIF neurons with conductance-based synapses. Each step adds the channels `excitatory`, `inhibitory` and "
       "`slow_inhibitory` to three conductances g, in multiples of the leak conductance, and follows tau · dV/dt = "
       "rest − V + Σ g · (reversal − V). A connection into the channel `gap` is a gap junction, which adds w · (V of "
       "pre − V), and the channel `injected` adds a current. The defaults are in mV and ms.",
       keys, build_conductance, false, equations::built_in_text("conductance_lif")});
}

}  // namespace gsyn
