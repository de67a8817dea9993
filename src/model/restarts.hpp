#pragma once

#include <algorithm>
#include <numeric>
#include <set>

#include "core/index.hpp"

namespace gsyn {

/// The steps, counted from 0, that are a multiple of any of some periods.
class Restarts {
 public:
  /// A period of 0 stands for never.
  void add(Index period) {
    if (period == 0 || covers(period)) return;
    std::erase_if(periods_, [period](Index own) { return own % period == 0; });
    periods_.insert(period);
  }
  void add(const Restarts& more) {
    for (const Index period : more.periods_) add(period);
  }

  /// None of them divides another.
  const std::set<Index>& periods() const { return periods_; }
  bool empty() const { return periods_.empty(); }
  bool due(Index step) const { return covers(step); }
  /// Whether it has every multiple of the period.
  bool covers(Index period) const {
    return std::ranges::any_of(periods_, [period](Index own) { return period % own == 0; });
  }
  bool covers(const Restarts& other) const {
    return std::ranges::all_of(other.periods_, [this](Index period) { return covers(period); });
  }
  /// The longest period that has all its steps, or 0.
  Index grid() const { return std::accumulate(periods_.begin(), periods_.end(), Index{0}, std::gcd<Index, Index>); }

 private:
  std::set<Index> periods_;
};

}  // namespace gsyn
