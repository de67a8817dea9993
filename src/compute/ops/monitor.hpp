#pragma once

#include <cstdint>

namespace gsyn {

/// What a layer's updates have seen so far. Steps count from 1, and are 0 while there has been none.
struct Monitor {
  std::uint64_t active = 0;             ///< updates of live batch elements that gave non-zero activity
  std::uint64_t first_nan_step = 0;     ///< with NaN or infinity in a channel, a state or the activity
  std::uint64_t first_breach_step = 0;  ///< in which the neurons' requirement failed
};

}  // namespace gsyn
