#pragma once

#include "compute/ops/clock.hpp"
#include "core/tile_numbers.hpp"
#include "equations/maths.hpp"

namespace gsyn {

/// What gives each of a layer's neurons its time and its random numbers.
struct Sites {
  std::uint64_t key = 0;
  double dt = 1;
  TileNumbers numbers{};
  bool restarts = false;  ///< whether the time starts again with each sample

  /// `neuron` is the number within the whole layer.
  GSYN_HOST_DEVICE maths::Site at(const Clock& clock, Index element, Index neuron) const {
    const auto steps = static_cast<double>(restarts ? clock.sample_step : clock.step);
    return {clock.sample_step, clock.sample_of(element), neuron, key, steps * dt, dt};
  }
};

}  // namespace gsyn
