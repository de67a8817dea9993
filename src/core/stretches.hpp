#pragma once

#include "core/index.hpp"

namespace gsyn {

/// The start of some neighbours among the items that a rank holds. A list of these rises, and its last one only ends
/// the one before.
struct Stretch {
  Index place;   ///< among the rank's items
  Index number;  ///< among those of all ranks
};

/// The number of the item at a place.
GSYN_HOST_DEVICE inline Index number_at(const Stretch* stretches, Index count, Index place) {
  for (; count > 1; count -= count / 2) stretches += stretches[count / 2].place <= place ? count / 2 : 0;
  return stretches->number + place - stretches->place;
}

}  // namespace gsyn
