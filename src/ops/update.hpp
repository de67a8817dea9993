#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "ops/clock.hpp"
#include "ops/kernel.hpp"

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
  std::uint64_t first_nan_step = 0;  ///< counted from 1; 0 while there has been none
};

/// Advances every neuron of a layer by one step.
///
/// A Neuron has `channel_count`, `state_count`, `spiking` (its activity is 0 or 1) and a host-and-device
/// `float step(channels, state&, site)` that returns the activity. Inputs: each channel, packed and aligned, or absent
/// where nothing delivers to it. Outputs: the activity, with packed rows; the Monitor; then each state variable, packed
/// and aligned.
template <class Neuron>
struct Update {
  static constexpr std::string_view name = "update";

  Neuron neuron;
};

/// The operands of an Update, in a form that can be passed to a GPU kernel.
template <class Neuron>
struct UpdateOperands {
  std::array<const float*, Neuron::channel_count> channels{};
  std::array<float*, Neuron::state_count> states{};
  View<float> activity;
  Monitor* monitor;

  explicit UpdateOperands(const Binding& io) : activity(io.output(0)), monitor(io.output<Monitor>(1).data()) {
    for (std::size_t i = 0; i != channels.size(); ++i) channels[i] = io.input(i).data();
    for (std::size_t i = 0; i != states.size(); ++i) states[i] = io.output(2 + i).data();
  }
};

/// Whether any value is NaN. It has no branch, so that CPU loops stay vectorised.
template <std::size_t Count>
GSYN_HOST_DEVICE int any_nan(const std::array<float, Count>& values) {
  int found = 0;
  for (std::size_t i = 0; i != Count; ++i) found |= static_cast<int>(values[i] != values[i]);
  return found;
}

}  // namespace gsyn
