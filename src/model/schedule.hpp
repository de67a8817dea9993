#pragma once

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/index.hpp"

namespace gsyn {

inline constexpr Index most_steps = Index{1} << 48;

/// The steps, counted from 0, whose remainder by `period` is `phase`.
struct Schedule {
  Index period = 1;
  Index phase = 0;
  bool on_resume = false;  ///< also the first step of a resumed run, since a checkpoint lacks what it leaves
  bool on_save = false;    ///< also a step that a checkpoint may follow

  static Schedule first_of(Index period) { return {period, 0}; }
  /// For work whose result stands for a period, or with 0 for the whole run.
  static Schedule holding(Index period) {
    return {period > 0 ? period : std::numeric_limits<Index>::max(), 0, period != 1};
  }
  static Schedule last_of(Index period) { return {period, period - 1}; }
  static Schedule once(Index step) { return {most_steps, step}; }
  static Schedule never() { return last_of(most_steps); }

  bool due(Index step) const { return step % period == phase; }
  /// How many of the steps before `step` are due.
  Index count_before(Index step) const { return (step + period - 1 - phase) / period; }
  /// The longest period that ends with each of its steps.
  Index grid() const { return period == most_steps ? phase + 1 : std::gcd(period, phase + 1); }
  bool operator==(const Schedule&) const = default;
};

}  // namespace gsyn
