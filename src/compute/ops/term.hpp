#pragma once

#include "core/host_device.hpp"

namespace gsyn {

/// What each value adds to a total. It is never negative.
struct Term {
  enum Kind : int { square, size, count, cost };

  Kind kind = size;
  float level = 0;   ///< above which a size counts, or the slope of a cost at 0
  float bend = 0;    ///< by which that slope falls with the size, until it is 0
  float factor = 1;  ///< on the total

  bool operator==(const Term&) const = default;

  /// A kernel that knows the kind passes it as a constant.
  GSYN_HOST_DEVICE float of(float value, Kind known) const {
    const float magnitude = value < 0 ? -value : value;
    if (known == square) return value * value;
    if (known == size) return magnitude;
    if (known == count) return magnitude <= level ? 0.0F : 1.0F;
    const float capped = magnitude * bend > level ? level / bend : magnitude;
    return capped * (level - bend * capped / 2);
  }
};

}  // namespace gsyn
