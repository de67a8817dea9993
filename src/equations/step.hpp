#pragma once

#include <optional>
#include <string>

#include "equations/program.hpp"

namespace gsyn::equations {

/// One step of a neuron, from its channels and states to its activity and its next states.
struct Step {
  enum Result : std::size_t { activity, requirement, first_state };

  Program program{};
  std::vector<Id> results{};
  std::size_t channel_count = 0;
  std::size_t coefficient_count = 0;

  std::size_t state_count() const { return results.size() - first_state; }
  std::span<const Id> states() const { return std::span(results).subspan(first_state); }
  std::vector<Id> order() const { return program.needed_by(results); }
  /// Whether its activity is 0 or 1.
  bool spikes() const { return program[results[activity]].is_condition(); }
  bool has_requirement() const { return !program.is(results[requirement], 1); }
  /// Which of the first `count` leaves of this kind it needs. A state that it only passes on is not needed.
  std::vector<bool> reads(Op leaf, std::size_t count) const;
  bool writes(std::size_t state) const;
  /// Which states it reads or writes.
  std::vector<bool> live_states() const;
  /// Whether it needs a state's value from the step before.
  bool has_memory() const;
  /// Whether all that it does is to take the second of two channels from the first.
  bool relays() const;
  bool has(Op op) const;
  bool draws() const { return has(Op::uniform) || has(Op::normal) || has(Op::chance); }
  bool reads_time() const { return has(Op::time_since) || has(Op::time_modulo); }
  /// Roughly the instructions that it takes.
  int cost() const;
  /// Equal for steps that compute alike.
  std::uint64_t fingerprint() const;
};

/// A step for kernels, with what each of its coefficients is made of.
struct Hoisted {
  Step step;
  Program parameters;
  std::vector<Id> coefficients;  ///< in `parameters`
};

/// Takes all work on parameters alone out of a step. The `live` parameter becomes the first coefficient as it is, so
/// that it may change during a run.
Hoisted hoist(const Step& step, std::optional<std::size_t> live);

/// What is known of one layer's operands.
struct Knowledge {
  std::vector<bool> silent_channels;
  std::vector<std::optional<float>> coefficients;
  /// The states that start at 0, and that nothing but the step touches.
  std::vector<bool> private_zero_states;
};

/// The step without what cannot matter. It gives the same values, and leaves out the states that stay 0.
Step specialise(const Step& step, Knowledge known);

/// C++ and CUDA statements that define `v<id>` for each node. They are made of the nodes alone, so they hold no text of
/// a user's. `leaf` gives the expression of each coefficient, channel, state and random word, and `site` is a
/// maths::Site.
std::string emit(const Step& step, const std::function<std::string(const Node&)>& leaf);

}  // namespace gsyn::equations
