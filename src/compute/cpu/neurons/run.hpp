#pragma once

// What every form of a step's code is given. Code that is compiled at run time takes this file too.

#include "equations/maths.hpp"

namespace gsyn::cpu {

/// Some neurons. Where they draw random numbers, they are neighbours in one row.
struct Run {
  static constexpr long longest = 256;
  /// The flags of a step's result.
  static constexpr unsigned not_finite = 1;
  static constexpr unsigned breach = 2;

  struct alignas(64) Values {
    float of[longest];  // NOLINT(modernize-avoid-c-arrays)
  };

  const float* const* channels;
  float* const* states;
  const float* coefficients;  ///< `longest` values of each
  float* activity;
  int count;
  maths::Site site;  ///< of the first
};

using StepFunction = unsigned (*)(const Run&);

}  // namespace gsyn::cpu
