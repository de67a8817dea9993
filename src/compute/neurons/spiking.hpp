#pragma once

// Spiking neurons that are driven by a current.

#include "compute/neurons/basic.hpp"
#include "core/exponential.hpp"

namespace gsyn {

/// It rests at 0, and has no refractory period.
struct LifNeuron : DrivenNeuron<1, true> {
  float approach = 1;  ///< the share of the way to its target that V goes in a step
  float threshold = 1;
  /// 1 for a reset that subtracts, and 0 for one to 0. As a factor, it lets no infinite V vanish in the reset.
  float kept_excess = 0;

  GSYN_HOST_DEVICE auto parameters() { return std::array{&approach, &threshold}; }

  GSYN_HOST_DEVICE float step(const Channels& channels, State& state, const Site& /*site*/) const {
    const float v = state[0] + approach * (drive(channels) - state[0]);
    const float after_spike = (v - threshold) * kept_excess;
    const bool fires = v >= threshold;
    state[0] = fires ? after_spike : v;
    return fires ? 1.0F : 0.0F;
  }
};

/// A threshold, a reset and a refractory period.
struct Firing {
  float threshold = 1;
  float rest = 0;
  float reset = 0;
  float refractory_steps = 0;
  bool subtracts = false;  ///< the way from rest to the threshold, in place of `reset`

  /// Moves `v` on to `next`, unless there are steps left to `wait`. Returns the activity.
  GSYN_HOST_DEVICE float fire(float& v, float& wait, float next) const {
    const bool waits = wait > 0;
    const float spike = choose(waits, 0, choose(next >= threshold, 1, 0));
    const float after_spike = choose(subtracts, next - (threshold - rest), reset);
    v = choose(spike > 0, after_spike, choose(waits, v, next));
    wait = choose(spike > 0, refractory_steps, choose(waits, wait - 1, 0));
    return spike;
  }
};

struct RefractoryLifNeuron : DrivenNeuron<2, true> {
  float approach = 1;
  Firing firing;

  GSYN_HOST_DEVICE auto parameters() {
    return std::array{&approach, &firing.threshold, &firing.rest, &firing.reset, &firing.refractory_steps};
  }

  GSYN_HOST_DEVICE float step(const Channels& channels, State& state, const Site& /*site*/) const {
    auto& [v, wait] = state;
    return firing.fire(v, wait, v + approach * (drive(channels) - (v - firing.rest)));
  }
};

struct CurrentLifNeuron : DrivenNeuron<3, true> {
  float approach = 1;
  float current_gain = 1;  ///< what the current at a step's start has added to V by its end
  float current_decay = 0;
  float bias = 0;
  Firing firing;

  GSYN_HOST_DEVICE auto parameters() {
    return std::array{&approach,         &current_gain, &current_decay, &bias,
                      &firing.threshold, &firing.rest,  &firing.reset,  &firing.refractory_steps};
  }

  GSYN_HOST_DEVICE float step(const Channels& channels, State& state, const Site& /*site*/) const {
    auto& [v, wait, current] = state;
    current += drive(channels);
    const float next = v + (approach * (bias - (v - firing.rest)) + current_gain * current);
    current = decayed(current, current_decay);
    return firing.fire(v, wait, next);
  }
};

/// Izhikevich (2003), by Euler's method.
struct IzhikevichNeuron : DrivenNeuron<2, true> {
  float a = 0;
  float b = 0;
  float c = 0;
  float d = 0;
  float bias = 0;
  float dt = 1;

  GSYN_HOST_DEVICE auto parameters() { return std::array{&a, &b, &c, &d, &bias}; }

  GSYN_HOST_DEVICE float step(const Channels& channels, State& state, const Site& /*site*/) const {
    auto& [v, u] = state;
    const float next_v = v + dt * ((0.04F * v + 5) * v + 140 - u + (bias + drive(channels)));
    const float next_u = u + dt * a * (b * v - u);
    const bool fires = next_v >= 30;
    v = fires ? c : next_v;
    u = fires ? next_u + d : next_u;
    return fires ? 1.0F : 0.0F;
  }
};

}  // namespace gsyn
