#pragma once

#include "compute/neurons/basic.hpp"
#include "core/exponential.hpp"

namespace gsyn {

/// Turns a stimulus into a chance of firing, or into spikes with that chance. The third channel is the stimulus's
/// strength, and the state is the time since the last spike.
struct RetinaNeuron : BasicNeuron<3, 1, false> {
  RandomStream random;
  bool fires = true;
  float dt = 1;
  float background = 0;
  float foreground = 0;
  float dead_time = 0;
  float recovery = 1;

  GSYN_HOST_DEVICE float step(const Channels& channels, State& state, const Site& site) const {
    const float chance = background + channels[2] * foreground * (channels[0] - channels[1]);
    if (!fires) return chance;
    const float awake = (state[0] += dt) - dead_time;
    const float readiness = awake > 0 ? -Exponential::of(-awake / recovery).less_one() : 0;
    const bool spikes = random.chance(chance * readiness, site.step, site.sample, site.neuron);
    if (spikes) state[0] = 0;
    return spikes ? 1 : 0;
  }
};

}  // namespace gsyn
