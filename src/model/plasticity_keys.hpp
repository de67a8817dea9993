#pragma once

#include "model/registry.hpp"

namespace gsyn {

/// Reads `learn` and `normalise` into the connection of `ends`, which has its wiring.
void read_plasticity(Params& params, const BuildContext& context, Connection& connection);

/// Whether it is a delivery whose weights may come in sets, learn and be watched.
bool has_weight_sets(const AnyOp& op);

}  // namespace gsyn
