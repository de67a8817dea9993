#pragma once

#include "model/model.hpp"

namespace gsyn {

/// Fills in the `restarts` of layers and connections, so that a layer with `restart_on` receives nothing from before
/// its restart, whether from an input or through stateless layers. The phases must be settled.
void spread_restarts(Model& model);

}  // namespace gsyn
