#pragma once

#include "compiler/graph/graph.hpp"
#include "compute/ops/recurrent_update.hpp"

namespace gsyn {

/// Whether a RecurrentUpdate would close this edge's loop within blocks of so many steps.
bool closes_within_kernel(const Graph& graph, const Edge& edge, Index steps);

/// The op that does `fused` with this delivery from the scan's own spikes.
RecurrentUpdate recurrent_update_of(const Graph& graph, DeliverId i, FusedUpdate fused);

}  // namespace gsyn
