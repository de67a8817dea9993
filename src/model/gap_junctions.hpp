#pragma once

#include "model/model.hpp"

namespace gsyn {

/// Refuses a connection into a gap channel that is no plain weighted sum.
void check_gap_junction(const Params& params, const Connection& c, const Model& model);

/// Turns each connection into a gap channel into two on the same weights: one from a new layer that shows the pre
/// layer's potential, and one from a new layer of ones. The difference is then right at any delay, border and restart.
void add_gap_junctions(Model& model);

}  // namespace gsyn
