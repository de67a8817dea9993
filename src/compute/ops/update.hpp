#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>
#include <utility>

#include "compute/ops/clock.hpp"
#include "compute/ops/kernel.hpp"

namespace gsyn {

/// Which neuron is being updated, and when.
struct Site {
  Index step = 0;  ///< since the sample appeared
  Index sample = 0;
  Index neuron = 0;  ///< in NHWC order within the sample
};

/// What a layer's updates have seen so far.
struct Monitor {
  std::uint64_t active = 0;          ///< updates of live batch elements that gave non-zero activity
  std::uint64_t first_nan_step = 0;  ///< with NaN or infinity, counted from 1; 0 while there has been none
};

/// Advances every neuron of a layer by one step.
///
/// A Neuron has `channel_count`, `state_count`, `spiking` (its activity is 0 or 1), and two host-and-device functions:
/// `float step(channels, state&, site)` returns the activity, and `parameters()` the addresses of the members that
/// may differ within a layer. Inputs: each channel, packed and aligned, or absent where nothing delivers to it; then
/// the Settings. Outputs: the activity, with packed rows; the Monitor; then each state variable, packed and aligned.
template <class Neuron>
struct Update {
  static constexpr std::string_view name = "update";

  Neuron neuron;
};

/// Values that replace a parameter: a flat array with one for each neuron, or an array with one for each batch element.
struct Setting {
  const float* values = nullptr;
  Index element_stride = 0;
  Index neuron_stride = 0;

  /// It is absent where the input is, or the list ends before it.
  static Setting of(const Binding& io, std::size_t input) {
    if (input >= io.inputs.size() || io.inputs[input].buffer == nullptr) return {};
    const View<const float> view = io.input(input);
    return {view.data(), view.extent().n > 1 ? view.stride().n : 0, view.extent().f > 1 ? 1 : 0};
  }
  GSYN_HOST_DEVICE void apply(float& parameter, Index element, Index neuron) const {
    if (values != nullptr) parameter = values[element * element_stride + neuron * neuron_stride];
  }
};

/// A Setting for each of a neuron's parameters.
template <class Neuron>
struct Settings {
  std::array<Setting, std::tuple_size_v<decltype(std::declval<Neuron>().parameters())>> each{};
  bool any = false;
  bool by_neuron = false;

  Settings(const Binding& io, std::size_t first) {
    for (Setting& setting : each) {
      setting = Setting::of(io, first++);
      any |= setting.values != nullptr;
      by_neuron |= setting.neuron_stride != 0;
    }
  }

  GSYN_HOST_DEVICE void apply(Neuron& neuron, Index element, Index index) const {
    const auto parameters = neuron.parameters();
    for (std::size_t i = 0; i != each.size(); ++i) each[i].apply(*parameters[i], element, index);
  }
};

/// The operands of an Update, in a form that can be passed to a GPU kernel.
template <class Neuron>
struct UpdateOperands {
  std::array<const float*, Neuron::channel_count> channels{};
  std::array<float*, Neuron::state_count> states{};
  View<float> activity;
  Monitor* monitor;
  Settings<Neuron> settings;

  explicit UpdateOperands(const Binding& io)
      : activity(io.output(0)), monitor(io.output<Monitor>(1).data()), settings(io, Neuron::channel_count) {
    for (std::size_t i = 0; i != channels.size(); ++i) channels[i] = io.input(i).data();
    for (std::size_t i = 0; i != states.size(); ++i) states[i] = io.output(2 + i).data();
  }
};

/// It is 0 for a finite value alone. It has no branch, so that CPU loops stay vectorised.
GSYN_HOST_DEVICE inline std::uint32_t not_finite_bits(float value) {
  return std::bit_cast<std::uint32_t>(value - value);
}

/// It is 0 unless a step met NaN or infinity. A reset can hide an infinite drive, so that counts by itself.
template <class Neuron>
GSYN_HOST_DEVICE std::uint32_t any_not_finite(const typename Neuron::Channels& channels,
                                              const typename Neuron::State& state, float activity) {
  std::uint32_t found = Neuron::spiking ? 0 : not_finite_bits(activity);
  if constexpr (Neuron::channel_count == 2) {
    found |= not_finite_bits(Neuron::drive(channels));
  } else {
    for (std::size_t i = 0; i != channels.size(); ++i) found |= not_finite_bits(channels[i]);
  }
  for (std::size_t i = 0; i != state.size(); ++i) found |= not_finite_bits(state[i]);
  return found;
}

}  // namespace gsyn
