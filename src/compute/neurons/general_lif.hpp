#pragma once

// The neurons of spiking libraries, in which V and the current each take a linear step.

#include <cmath>
#include <limits>

#include "compute/neurons/basic.hpp"

namespace gsyn {

/// Without `Binary`, its activity is a count of spikes or else V itself.
template <bool HasCurrent, bool Binary>
struct GeneralLifNeuron : DrivenNeuron<HasCurrent ? 2 : 1, Binary> {
  using Base = DrivenNeuron<HasCurrent ? 2 : 1, Binary>;

  float leak = 0;
  float offset = 0;
  float from_drive = 1;
  float from_current = 0;
  float current_approach = 1;
  float least = -std::numeric_limits<float>::infinity();
  float level = 1;  ///< the least V that fires
  float reset = 0;
  float drop = 0;       ///< what a spike takes off in its own step, where it subtracts
  float late_drop = 0;  ///< and in the next
  float span = 1;       ///< from the reset to the threshold, which a count is in units of
  bool subtracts = false;
  bool counts = false;
  bool fires_at_threshold = false;

  GSYN_HOST_DEVICE auto parameters() {
    return std::array{&leak,  &offset, &from_drive, &from_current, &current_approach, &least, &level,
                      &reset, &drop,   &late_drop,  &span};
  }

  GSYN_HOST_DEVICE float step(const typename Base::Channels& channels, typename Base::State& state,
                              const Site& /*site*/) const {
    const float g = Base::drive(channels);
    const float before = state[0];
    float v = (before - leak * before) + (from_drive * g + offset);
    if constexpr (HasCurrent) {
      v += from_current * state[1];
      // It ends at zero before the subnormal numbers, on which CPUs are very slow.
      const float current = state[1] + current_approach * (g - state[1]);
      state[1] = choose(std::abs(current) < 0x1p-100F, 0, current);
    }
    v -= times(spikes_at(before), late_drop);
    v = choose(v < least, least, v);
    const float spikes = spikes_at(v);
    state[0] = choose(spikes > 0, choose(subtracts, v - times(spikes, drop), reset), v);
    return Binary ? spikes : choose(counts, spikes, v);
  }

 private:
  GSYN_HOST_DEVICE static float times(float spikes, float each) {
    return Binary ? choose(spikes > 0, each, 0) : spikes * each;
  }

  GSYN_HOST_DEVICE float spikes_at(float v) const {
    if constexpr (Binary) {
      return choose(v >= level, 1, 0);
    } else {
      const float spans = (v - reset) / span;
      const float whole = choose(fires_at_threshold, std::floor(spans), std::ceil(spans) - 1);
      return choose(v >= level, choose(counts, choose(whole > 1, whole, 1), 0), 0);
    }
  }
};

}  // namespace gsyn
