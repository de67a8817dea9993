#pragma once

#include <cmath>
#include <numbers>

#include "core/random.hpp"

namespace gsyn {

/// Independent values, each of which follows from its number alone. Users' seeded results rest on how.
struct Distribution {
  enum class Kind { constant, uniform, normal, lognormal };

  /// No normal draw lies farther out.
  static constexpr double farthest_deviations = 9;

  Kind kind = Kind::constant;
  double centre = 0;  ///< the value, the lower end, the mean, or the mean of the logarithm
  double spread = 0;  ///< the width, or a standard deviation
  RandomStream random{0, ""};
  double least = -HUGE_VAL;
  double most = HUGE_VAL;
  bool redraws = false;  ///< what lies beyond the bounds; or else it becomes the bound

  GSYN_HOST_DEVICE double operator()(Index number) const {
    if (kind == Kind::constant) return centre;
    if (kind == Kind::uniform) return centre + spread * random.uniform_pair(number)[0];
    for (Index attempt = 0;; ++attempt) {
      const std::array<double, 2> u = random.uniform_pair(number, attempt);
      const double value = at_deviations(std::sqrt(-2 * std::log(u[0])) * std::cos(2 * std::numbers::pi * u[1]));
      if (!redraws || bounded(value) == value) return bounded(value);
    }
  }

  /// How far the rounding of another library's log, cos and exp could move this value.
  GSYN_HOST_DEVICE double uncertainty(double value) const {
    if (kind <= Kind::uniform || spread == 0) return 0;
    const double normal = kind == Kind::normal ? value : std::log(value);
    const double size = std::abs(centre) + std::abs(normal);
    return 0x1p-48 * (kind == Kind::normal ? size : value * (1 + size));
  }

  double lowest() const { return kind <= Kind::uniform ? centre : bounded(at_deviations(-farthest_deviations)); }
  double highest() const {
    return kind <= Kind::uniform ? centre + spread : bounded(at_deviations(farthest_deviations));
  }
  /// The share of the draws that need no bound.
  double share_within() const { return unbounded_below(most) - unbounded_below(least); }

  /// The share of the values below this one.
  double share_below(double value) const {
    if (value <= lowest() || value > highest()) return value <= lowest() ? 0 : 1;
    return redraws ? (unbounded_below(value) - unbounded_below(least)) / share_within() : unbounded_below(value);
  }

 private:
  GSYN_HOST_DEVICE double at_deviations(double z) const {
    return kind == Kind::normal ? centre + spread * z : std::exp(centre + spread * z);
  }
  GSYN_HOST_DEVICE double bounded(double value) const { return value < least ? least : (value > most ? most : value); }

  double unbounded_below(double value) const {
    if (kind == Kind::uniform) return (value - centre) / spread;
    if (kind == Kind::lognormal) value = value > 0 ? std::log(value) : -HUGE_VAL;
    return spread == 0 ? (value > centre ? 1 : 0) : std::erfc((centre - value) / spread / std::numbers::sqrt2) / 2;
  }
};

}  // namespace gsyn
