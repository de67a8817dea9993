#pragma once

// The arithmetic of batch normalisation for one feature.

#include <algorithm>

#include "core/host_device.hpp"

namespace gsyn {

/// Of the activity x and the gradient dy, over the live batch.
struct Totals {
  double count = 0;
  double x = 0;
  double xx = 0;
  double dy = 0;
  double dy_x = 0;

  GSYN_HOST_DEVICE double mean() const { return x / count; }
  GSYN_HOST_DEVICE double variance() const { return std::max(xx / count - mean() * mean(), 0.0); }
  GSYN_HOST_DEVICE Totals operator+(const Totals& more) const {
    return {count + more.count, x + more.x, xx + more.xx, dy + more.dy, dy_x + more.dy_x};
  }
  template <class Team>
  GSYN_HOST_DEVICE Totals over(const Team& team) const {
    return {team.sum(count), team.sum(x), team.sum(xx), team.sum(dy), team.sum(dy_x)};
  }
};

/// Every pass gives gain · dy + slope · (x − mean) + offset.
template <class Number>
struct alignas(4 * sizeof(Number)) Affine {
  Number mean;
  Number gain;
  Number slope;
  Number offset;

  /// Without the gradient's term.
  GSYN_HOST_DEVICE Number of(Number x) const { return slope * (x - mean) + offset; }
};

struct Normalisation {
  double mean;
  double inverse;  ///< of the deviation
  double scale;

  GSYN_HOST_DEVICE double gain() const { return scale * inverse; }
  GSYN_HOST_DEVICE Affine<double> forward(double shift) const { return {mean, gain(), gain(), shift}; }
  GSYN_HOST_DEVICE double scale_gradient(const Totals& all) const { return (all.dy_x - mean * all.dy) * inverse; }
  /// Where the mean and the deviation are those of the batch.
  GSYN_HOST_DEVICE Affine<double> backward(const Totals& all) const {
    return {mean, gain(), -gain() * inverse * scale_gradient(all) / all.count, -gain() * all.dy / all.count};
  }
};

}  // namespace gsyn
