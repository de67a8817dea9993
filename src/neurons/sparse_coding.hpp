#pragma once

// Neurons that find a sparse code, if their drive is the error projected back through the dictionary.

#include "neurons/rate.hpp"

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
