#pragma once

#include "compute/neurons/spiking.hpp"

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
    float noise_share = 1;  ///< of the neuron's chance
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

  // A draw that falls below the chance is uniform there, so it also gives the size.
  GSYN_HOST_DEVICE float noise_of(const Synapse& synapse, std::uint32_t word) const {
    const float draw = static_cast<float>(word) * 0x1p-32F;
    const float chance = noise_chance * synapse.noise_share;
    return draw < chance ? synapse.noise * (draw / chance) : 0;
  }

  GSYN_HOST_DEVICE float step(const Channels& channels, State& state, const Site& site) const {
    const RandomWords words = noisy ? random.words(site.step, site.sample, site.neuron) : RandomWords{};
    const float now = state[v];
    float conductance = 1 + channels[gap_strength];
    float current = (firing.rest - now) + (channels[gap] - channels[gap_strength] * now);
    for (std::size_t i = 0; i != synapses.size(); ++i) {
      const Synapse& synapse = synapses[i];
      const float opened = state[g_excitatory + i] + channels[i] + noise_of(synapse, words[i]);
      conductance += opened * synapse.step_mean;
      current += opened * synapse.step_mean * (synapse.reversal - now);
      state[g_excitatory + i] = decayed(opened, synapse.decay);
    }
    const float approach = -Exponential::of(-dt_over_tau * conductance).less_one();
    const float next = now + current * (conductance == 0 ? dt_over_tau : approach / conductance);
    return fire(state, next);
  }

  GSYN_HOST_DEVICE float fire(State& state, float next) const {
    state[adaptation] = decayed(state[adaptation], adaptation_decay);
    Firing adapted = firing;
    adapted.threshold += state[adaptation];
    const float spike = adapted.fire(state[v], state[wait], next);
    state[adaptation] += spike * threshold_jump;
    state[g_slow_inhibitory] += spike * slow_jump;
    return spike;
  }
};

/// The same neuron, integrated from the conductances at the ends of a step, and with a cap on them.
struct CappedConductanceNeuron : ConductanceNeuron {
  enum class Method { end_of_step, heun, arma, arma_lagging };

  Method method = Method::arma;
  float cap = 0;

  /// The total conductance, and the current at the potential of the step's start.
  struct Pull {
    float conductance;
    float current;

    GSYN_HOST_DEVICE void add(float opened, float way) {
      conductance += opened;
      current += opened * way;
    }
    GSYN_HOST_DEVICE float way() const { return current / conductance; }
  };

  GSYN_HOST_DEVICE float step(const Channels& channels, State& state, const Site& site) const {
    const RandomWords words = noisy ? random.words(site.step, site.sample, site.neuron) : RandomWords{};
    const float now = state[v];
    Pull start{1 + channels[gap_strength], (firing.rest - now) + (channels[gap] - channels[gap_strength] * now)};
    Pull end = start;
    float lag = 0;
    for (std::size_t i = 0; i != synapses.size(); ++i) {
      const Synapse& synapse = synapses[i];
      float& g = state[g_excitatory + i];
      const float added = channels[i] + noise_of(synapse, words[i]);
      const float capped = std::min(g + added, cap);
      start.add(method == Method::heun ? capped : g + added, synapse.reversal - now);
      g = method == Method::end_of_step ? std::min(decayed(g, synapse.decay) + added, cap)
                                        : decayed(capped, synapse.decay);
      end.add(g, synapse.reversal - now);
      if (i == slow_inhibitory && method == Method::arma_lagging) lag = capped - g;
    }
    return fire(state, now + change(start, end, lag));
  }

 private:
  GSYN_HOST_DEVICE float change(const Pull& start, const Pull& end, float lag) const {
    if (method == Method::end_of_step) return -Exponential::of(-dt_over_tau * end.conductance).less_one() * end.way();
    if (method == Method::heun) {
      const float first = dt_over_tau * start.current;
      return (first + dt_over_tau * (end.current - end.conductance * first)) / 2;
    }
    // The time constant changes by `growth` times its first value, and by `slope` for each unit of time.
    const float rate = dt_over_tau * start.conductance;
    const float growth = (start.conductance - (end.conductance + lag)) / (end.conductance + lag);
    const float slope = growth / rate;
    const float approach = -Exponential::of(growth == 0 ? -rate : -std::log1p(growth) / slope).less_one();
    const float of_start =
        std::abs(1 + slope) < 1e-3F ? 1 + (1 - rate) * std::log1p(-rate) / rate : (1 - approach / rate) / (1 + slope);
    return of_start * start.way() + (approach - of_start) * end.way();
  }
};

}  // namespace gsyn
