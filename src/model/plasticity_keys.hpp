#pragma once

#include "model/registry.hpp"

namespace gsyn {

/// Reads `learn` and `normalise` into the connection of `context`, which is already lowered.
void read_plasticity(Params& params, const BuildContext& context, Connection& connection);

}  // namespace gsyn
