#pragma once

// Neurons that find a sparse code, if their drive is the error projected back through the dictionary.

#include "compute/neurons/rate.hpp"

namespace gsyn {

template <std::size_t StateCount>
struct SparseCodingNeuron : DrivenNeuron<StateCount> {
  enum Parameter : std::size_t { level_parameter, slope_parameter, time_scale_parameter };

  Threshold threshold;
  float time_scale = 1;
  float dt_over_tau = 1;
  float momentum = 0;

  GSYN_HOST_DEVICE auto parameters() {
    return std::array{&threshold.level, &threshold.slope, &time_scale, &dt_over_tau, &momentum};
  }
};

/// The locally competitive algorithm (Rozell, Johnson, Baraniuk and Olshausen, 2008). The states are V and, with
/// momentum, its last change.
template <bool Momentum>
struct LcaNeuron : SparseCodingNeuron<Momentum ? 2 : 1> {
  using Base = SparseCodingNeuron<Momentum ? 2 : 1>;

  GSYN_HOST_DEVICE float step(const typename Base::Channels& channels, typename Base::State& state,
                              const Site& /*site*/) const {
    const float v = state[0];
    float change = this->time_scale * this->dt_over_tau * (Base::drive(channels) + this->threshold(v) - v);
    if constexpr (Momentum) state[1] = change += decayed(state[1], this->momentum);
    state[0] = v + change;
    return this->threshold(state[0]);
  }
};

/// The variants that need the last activity itself, since V may be reset or the transfer be any. The states are V, that
/// activity, and the last step's drive, which is what momentum carries on.
template <class Function>
struct GeneralLcaNeuron : SparseCodingNeuron<3> {
  Function transfer{};
  float self = 1;  ///< the share of the last activity in the drive
  float leak = 1;
  float pull = 0;  ///< towards 0, against the sign of the last activity

  GSYN_HOST_DEVICE float step(const Channels& channels, State& state, const Site& /*site*/) const {
    auto& [v, last, last_drive] = state;
    const float rate = time_scale * dt_over_tau;
    const float pulled = choose(last > 0, pull, choose(last < 0, -pull, 0));
    const float driven = rate * (drive(channels) + self * last - pulled);
    v += (driven - rate * leak * v) + momentum * last_drive;
    last_drive = driven;
    if constexpr (std::is_same_v<Function, Threshold>) {
      return last = threshold(v);
    } else {
      return last = transfer(v);
    }
  }
};

/// Chooses a time scale from the fall of an energy, which its channel brings. The states are the scale, its ceiling and
/// the last energy.
struct TimeScaleNeuron : DrivenNeuron<3> {
  float least = 1;
  float first_ceiling = 1;
  float tau_factor = 1;
  float growth = 1;
  float knee = std::numeric_limits<float>::infinity();
  float knee_slope = 1;
  float growth_fading = 0;  ///< the logarithm of the growth's factor for each unit by which the ceiling has risen

  GSYN_HOST_DEVICE float step(const Channels& channels, State& state, const Site& /*site*/) const {
    auto& [scale, ceiling, last] = state;
    const float energy = drive(channels);
    const float old_ceiling = ceiling;
    if (energy != last && (energy > last || last <= 0 || energy <= 0)) {
      scale = least;
      ceiling = first_ceiling;
    } else if (energy != last) {
      scale = std::min(tau_factor * last / ((last - energy) / scale), ceiling);
      if (scale == ceiling) ceiling *= 1 + growth * Exponential::of(growth_fading * (ceiling - first_ceiling)).value();
    }
    last = energy;
    if (ceiling > knee) {
      ceiling = old_ceiling + (ceiling - old_ceiling) * knee_slope;
      scale = std::min(scale, ceiling);
    }
    return scale;
  }
};

/// Iterative soft thresholding. The states are the code and its last change.
struct IstaNeuron : SparseCodingNeuron<2> {
  GSYN_HOST_DEVICE float step(const Channels& channels, State& state, const Site& /*site*/) const {
    auto& [code, change] = state;
    const float rate = time_scale * dt_over_tau;
    const Threshold shrink{rate * threshold.level, 1, threshold.two_sided};
    const float next = shrink.excess(code + (rate * drive(channels) + momentum * change));
    change = next - code;
    return code = next;
  }
};

}  // namespace gsyn
