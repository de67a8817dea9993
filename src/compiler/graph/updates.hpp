#pragma once

// The tasks that can update a scan.

#include "compiler/graph/graph.hpp"
#include "compute/ops/fused_update.hpp"

namespace gsyn {

/// One step, with all its channels in memory.
Task update_task(const Graph& graph, ScanId i);

/// The FusedUpdate of a scan, with this delivery and this pooling.
FusedUpdate fused_update_of(const Graph& graph, ScanId i, std::optional<DeliverId> product,
                            std::optional<DeliverId> pooling);

}  // namespace gsyn
