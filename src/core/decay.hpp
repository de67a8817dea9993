#pragma once

#include <cmath>

#include "core/host_device.hpp"

namespace gsyn {

/// One step of a decay. It ends at zero before the subnormal numbers, on which CPUs are very slow.
GSYN_HOST_DEVICE inline float decayed(float value, float factor) {
  const float next = value * factor;
  return std::abs(next) < 0x1p-100F ? 0.0F : next;
}

}  // namespace gsyn
