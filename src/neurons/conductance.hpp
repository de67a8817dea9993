#pragma once

#include "neurons/spiking.hpp"

namespace gsyn {

/// A leaky integrate-and-fire neuron whose synapses open conductances. They are in units of the leak's.
struct ConductanceNeuron : BasicNeuron<5, 6, true> {
  /// The first three channels feed the synapses. Gap junctions give Σ w · V of their partners, and Σ w.
  enum Channel : std::size_t { excitatory, inhibitory, slow_inhibitory, gap, gap_strength };
  enum Variable : std::size_t { v, wait, adaptation, g_excitatory, g_inhibitory, g_slow_inhibitory };

  struct Synapse {
    float reversal = 0;
    float decay = 0;
    float step_mean = 1;  ///< of a conductance that starts the step at 1
    float noise = 0;
  };

  RandomStream random;
  bool noisy = false;
  float noise_chance = 0;
  float dt_over_tau = 1;
  float adaptation_decay = 0;
  float threshold_jump = 0;
  float slow_jump = 0;
  Firing firing{};
  std::array<Synapse, 3> synapses{};

  GSYN_HOST_DEVICE auto parameters() {
    auto& [e, i, s] = synapses;
    return std::array{&noise_chance,   &dt_over_tau,  &adaptation_decay,
                      &threshold_jump, &slow_jump,    &firing.threshold,
                      &firing.rest,    &firing.reset, &firing.refractory_steps,
                      &e.reversal,     &e.decay,      &e.step_mean,
                      &e.noise,        &i.reversal,   &i.decay,
                      &i.step_mean,    &i.noise,      &s.reversal,
                      &s.decay,        &s.step_mean,  &s.noise};
  }

  GSYN_HOST_DEVICE float step(const Channels& channels, State& state, const Site& site) const {
    const RandomWords words = noisy ? random.words(site.step, site.sample, site.neuron) : RandomWords{};
    const float now = state[v];
    float conductance = 1 + channels[gap_strength];
    float current = (firing.rest - now) + (channels[gap] - channels[gap_strength] * now);
    for (std::size_t i = 0; i != synapses.size(); ++i) {
      const Synapse& synapse = synapses[i];
      // A draw that falls below the chance is uniform there, so it also gives the size.
      const float draw = static_cast<float>(words[i]) * 0x1p-32F;
      const float noise = draw < noise_chance ? synapse.noise * (draw / noise_chance) : 0;
      const float opened = state[g_excitatory + i] + channels[i] + noise;
      conductance += opened * synapse.step_mean;
      current += opened * synapse.step_mean * (synapse.reversal - now);
      state[g_excitatory + i] = decayed(opened, synapse.decay);
    }
    const float approach = -Exponential::of(-dt_over_tau * conductance).less_one();
    const float next = now + current * (conductance == 0 ? dt_over_tau : approach / conductance);
    state[adaptation] = decayed(state[adaptation], adaptation_decay);
    Firing adapted = firing;
    adapted.threshold += state[adaptation];
    const float spike = adapted.fire(state[v], state[wait], next);
    state[adaptation] += spike * threshold_jump;
    state[g_slow_inhibitory] += spike * slow_jump;
    return spike;
  }
};

}  // namespace gsyn
