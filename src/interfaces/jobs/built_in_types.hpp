#pragma once

#include "model/registry.hpp"

namespace gsyn {

/// A registry with every type that comes with gsyn.
Registry built_in_types();

}  // namespace gsyn
