#pragma once

// The keys that translated PetaVision models need on ordinary layers and connections. Any model may use them. They
// become input edges, initial outputs, weight updates and further layers, so nothing else knows their names.

#include "model/registry.hpp"

namespace gsyn {

/// The registry must have the built-in types.
void add_petavision_keys(Registry& registry);

}  // namespace gsyn
