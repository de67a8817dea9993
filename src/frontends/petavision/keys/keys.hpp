#pragma once

// The keys that translated PetaVision models need on ordinary layers and connections. Any model may use them. They
// become input edges, initial outputs, weight updates and further layers, so nothing else knows their names.

#include <string_view>

#include "model/registry.hpp"

namespace gsyn {

/// The registry must have the built-in types.
void add_petavision_keys(Registry& registry);

/// Whether a key that one of gsyn's own types declares and reads itself is there only for PetaVision's models.
bool is_petavision_option(std::string_view type, std::string_view key);

}  // namespace gsyn
