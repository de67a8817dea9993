#pragma once

// How a group of weights is brought to a norm.

#include <cmath>
#include <limits>

#include "core/host_device.hpp"

namespace gsyn {

struct WeightSums {
  double count = 0;
  double sum = 0;
  double squares = 0;
  double most = -std::numeric_limits<double>::infinity();
  double largest = 0;  ///< size

  GSYN_HOST_DEVICE void add(const WeightSums& more) {
    *this = {count + more.count, sum + more.sum, squares + more.squares, most > more.most ? most : more.most,
             more.largest > largest ? more.largest : largest};
  }
  GSYN_HOST_DEVICE void add(double weight) { add({1, weight, weight * weight, weight, std::abs(weight)}); }

  template <class Team>
  GSYN_HOST_DEVICE WeightSums over(const Team& team) const {
    return {team.sum(count), team.sum(sum), team.sum(squares), team.max(most), team.max(largest)};
  }
};

struct WeightNorm {
  /// `contrast` takes the mean off, and scales the deviation.
  enum class Kind { sum, l2, most, contrast, largest, zero_mean };

  /// What becomes of each weight.
  struct Map {
    double shift = 0;
    double factor = 1;

    GSYN_HOST_DEVICE void operator()(float& weight) const { weight = static_cast<float>((weight - shift) * factor); }
  };

  Kind kind = Kind::sum;
  double target = 1;
  double tolerance = 0;  ///< a group whose measure is no larger stays as it is

  GSYN_HOST_DEVICE Map map(const WeightSums& all) const {
    if (kind == Kind::zero_mean) return {all.sum / all.count};
    if (kind == Kind::contrast) {
      const double mean = all.sum / all.count;
      const double variance = all.squares / all.count - mean * mean;
      const bool varies = variance > 1e-14 * mean * mean;
      return std::abs(all.sum) > tolerance && varies ? Map{mean, target / std::sqrt(variance)} : Map{};
    }
    double norm = kind == Kind::most ? all.most : all.largest;
    if (kind == Kind::sum) norm = all.sum;
    if (kind == Kind::l2) norm = std::sqrt(all.squares);
    return (kind == Kind::sum ? std::abs(norm) : norm) > tolerance ? Map{0, target / norm} : Map{};
  }
};

}  // namespace gsyn
