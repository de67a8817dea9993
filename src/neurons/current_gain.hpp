#pragma once

#include <algorithm>
#include <cmath>

namespace gsyn {

/// What a current of 1 that decays with `tau_synapse` adds to V in a step, in a form that holds for equal constants
/// too.
inline double current_gain(double dt, double tau, double tau_synapse) {
  const double apart = std::abs(dt / tau - dt / tau_synapse);
  return dt / tau * std::exp(-dt / std::max(tau, tau_synapse)) * (apart == 0 ? 1 : -std::expm1(-apart) / apart);
}

}  // namespace gsyn
