#pragma once

#include "model/registry.hpp"

namespace gsyn {

/// The built-in types without the types and keys that are added for PetaVision's models.
Registry own_types();

/// A registry with every type that comes with gsyn.
Registry built_in_types();

}  // namespace gsyn
