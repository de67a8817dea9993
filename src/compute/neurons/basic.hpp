#pragma once

// Each neuron's equations are written once, for the CPU loop and the GPU kernel. ops/update.hpp has the contract.

#include <array>
#include <bit>

#include "compute/ops/update.hpp"
#include "core/random.hpp"

namespace gsyn {

/// condition ? yes : no. g++ does not vectorise loops in which several such branches share a condition.
GSYN_HOST_DEVICE inline float choose(bool condition, float yes, float no) {
#ifdef __CUDA_ARCH__
  return condition ? yes : no;
#else
  const std::uint32_t mask = -static_cast<std::uint32_t>(condition);
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(yes) & mask) | (std::bit_cast<std::uint32_t>(no) & ~mask));
#endif
}

/// For NaN it gives either bound.
GSYN_HOST_DEVICE inline float clamped(float value, float least, float most) {
#ifdef __CUDA_ARCH__
  return fminf(fmaxf(value, least), most);
#else
  return choose(value < most, choose(value > least, value, least), most);
#endif
}

template <std::size_t ChannelCount, std::size_t StateCount, bool Spiking>
struct BasicNeuron {
  static constexpr bool spiking = Spiking;
  static constexpr std::size_t channel_count = ChannelCount;
  static constexpr std::size_t state_count = StateCount;
  using Channels = std::array<float, channel_count>;
  using State = std::array<float, state_count>;

  GSYN_HOST_DEVICE static std::array<float*, 0> parameters() { return {}; }
};

/// Shows what the engine puts in its one channel.
struct InputNeuron : BasicNeuron<1, 0, false> {
  GSYN_HOST_DEVICE static float step(const Channels& channels, State& /*state*/, const Site& /*site*/) {
    return channels[0];
  }
};

/// Shows its first channel, and has the others only so that the Monitor sees them.
struct WatchingNeuron : BasicNeuron<5, 0, false> {
  GSYN_HOST_DEVICE static float step(const Channels& channels, State& /*state*/, const Site& /*site*/) {
    return channels[0];
  }
};

/// A neuron with an excitatory and an inhibitory channel.
template <std::size_t StateCount, bool Spiking = false>
struct DrivenNeuron : BasicNeuron<2, StateCount, Spiking> {
  GSYN_HOST_DEVICE static float drive(const std::array<float, 2>& channels) { return channels[0] - channels[1]; }
};

struct LinearNeuron : DrivenNeuron<0> {
  GSYN_HOST_DEVICE static float step(const Channels& channels, State& /*state*/, const Site& /*site*/) {
    return drive(channels);
  }
};

struct IntegratorNeuron : DrivenNeuron<1> {
  float dt = 1;

  GSYN_HOST_DEVICE float step(const Channels& channels, State& state, const Site& /*site*/) const {
    state[0] += dt * drive(channels);
    return state[0];
  }
};

struct PoissonNeuron : DrivenNeuron<0, true> {
  RandomStream random;
  float rate = 0;
  float dt = 1;

  GSYN_HOST_DEVICE auto parameters() { return std::array{&rate}; }

  GSYN_HOST_DEVICE float step(const Channels& channels, State& /*state*/, const Site& site) const {
    return random.chance((rate + drive(channels)) * dt, site.step, site.sample, site.neuron) ? 1.0F : 0.0F;
  }
};

}  // namespace gsyn
