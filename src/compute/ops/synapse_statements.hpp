#pragma once

// What the kernels of SynapseStatements share. Code that is compiled at run time takes this file too.

#include "compute/ops/active_synapses.hpp"

namespace gsyn {

/// The time of synapses, which is kept as the steps since the start or the last restart. 0 is before the first.
struct SynapseTime {
  Index pre_period = 0;  ///< of its layer's restarts, or 0
  Index post_period = 0;
  float dt = 1;

  GSYN_HOST_DEVICE std::uint32_t after(Index step) const {
    const Index of_pre = pre_period > 0 ? step % pre_period : step;
    const Index of_post = post_period > 0 ? step % post_period : step;
    return static_cast<std::uint32_t>(1 + (of_pre < of_post ? of_pre : of_post));
  }
  /// Moves a synapse's time on, and returns by how much.
  GSYN_HOST_DEVICE float advance(std::uint32_t& last, std::uint32_t now) const {
    const std::uint32_t steps = now - last;
    last = now;
    return static_cast<float>(steps) * dt;
  }
};

}  // namespace gsyn
