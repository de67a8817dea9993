#pragma once

#include "equations/step.hpp"

namespace gsyn::equations {

/// What stands for the slope of a spike.
struct Surrogate {
  enum class Kind { arctan, sigmoid, fast_sigmoid, triangle, rectangle, gaussian };

  Kind kind = Kind::arctan;
  double alpha = 2;
  bool through_reset = false;  ///< whether the gradient also passes through a spike's effect on the states
};

/// The gradients that are wanted of a step.
struct Wanted {
  enum class Channel { no, each_step, summed };

  /// Stands among the coefficients for a sum that stays 0.
  static constexpr std::size_t no_coefficient = ~std::size_t{0};

  std::vector<Channel> channels;
  std::vector<std::size_t> coefficients;
  std::vector<bool> discrete_states;  ///< through which none passes
  bool of_states = false;             ///< whether a gradient also arrives at the states after the last step
};

/// The step that takes gradients back by one step. It has the same coefficients and draws.
///
/// Its channels are the original's, then the states from before that step, and last the gradient of the activity.
/// Its states are the gradients of the original's states, then those of the channels, and then the sums of those of
/// the wanted coefficients. It writes none that stays 0. Throws InputError at a function that has no gradient.
Step differentiate(const Step& step, const Wanted& wanted, const Surrogate& surrogate);

/// An entry of (e^M − 1) / M in plain arithmetic, for a node of the op `propagator`.
Id expand_propagator(Program& program, const Node& node);

}  // namespace gsyn::equations
