#pragma once

// Each neuron's equations, written once for the CPU loop and the GPU kernel. ops/update.hpp has the contract.

#include <array>
#include <optional>

#include "core/random.hpp"
#include "ops/update.hpp"

namespace gsyn {

/// Shows the sample that the engine puts in its one channel.
struct InputNeuron {
  static constexpr bool spiking = false;
  static constexpr std::size_t channel_count = 1;
  static constexpr std::size_t state_count = 0;
  using Channels = std::array<float, channel_count>;
  using State = std::array<float, state_count>;

  GSYN_HOST_DEVICE static float step(const Channels& channels, State& /*state*/, const Site& /*site*/) {
    return channels[0];
  }
};

/// A neuron with an excitatory and an inhibitory channel.
template <std::size_t StateCount, bool Spiking = false>
struct DrivenNeuron {
  static constexpr bool spiking = Spiking;
  static constexpr std::size_t channel_count = 2;
  static constexpr std::size_t state_count = StateCount;
  using Channels = std::array<float, channel_count>;
  using State = std::array<float, state_count>;

  GSYN_HOST_DEVICE static float drive(const Channels& channels) { return channels[0] - channels[1]; }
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

struct LifNeuron : DrivenNeuron<1, true> {
  float dt_over_tau = 1;
  float threshold = 1;
  bool reset_subtracts = false;

  GSYN_HOST_DEVICE float step(const Channels& channels, State& state, const Site& /*site*/) const {
    const float v = state[0] + dt_over_tau * (drive(channels) - state[0]);
    const float after_spike = reset_subtracts ? v - threshold : 0.0F;
    const bool fires = v >= threshold;
    state[0] = fires ? after_spike : v;
    return fires ? 1.0F : 0.0F;
  }
};

struct PoissonNeuron : DrivenNeuron<0, true> {
  RandomStream random;
  float rate = 0;
  float dt = 1;

  GSYN_HOST_DEVICE float step(const Channels& channels, State& /*state*/, const Site& site) const {
    return random.chance((rate + drive(channels)) * dt, site.step, site.sample, site.neuron) ? 1.0F : 0.0F;
  }
};

template <class... Neurons>
struct NeuronList {};

/// The neurons for which each back end instantiates its update kernel.
using BuiltInNeurons = NeuronList<InputNeuron, LinearNeuron, IntegratorNeuron, LifNeuron, PoissonNeuron>;

/// Returns plan(neuron) for the neuron of `update`, or nothing where it is not in the list.
template <class... Neurons, class Plan>
std::optional<Kernel> plan_for_neuron(NeuronList<Neurons...> /*list*/, const AnyOp& update, const Plan& plan) {
  std::optional<Kernel> kernel;
  const auto attempt = [&]<class Neuron>(const Update<Neuron>* op) {
    if (op != nullptr) kernel = plan(op->neuron);
  };
  (attempt(update.is<Update<Neurons>>() ? &update.as<Update<Neurons>>() : nullptr), ...);
  return kernel;
}

}  // namespace gsyn
