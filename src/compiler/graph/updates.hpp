#pragma once

// The tasks that can update a scan.

#include "compiler/graph/graph.hpp"
#include "compute/ops/fused_update.hpp"

namespace gsyn {

/// One step, with all its channels in memory.
Task update_task(const Graph& graph, ScanId i);

/// The most deliveries that one op can take of a scan that only counts or joins packed activity.
std::size_t most_counted(const Graph& graph, ScanId i);

/// The whole step of such a scan, given the storage of what each of `delivers` reads. Without any, it takes the spikes
/// of an input.
AnyOp counting_op(const Graph& graph, ScanId i, std::span<const std::pair<DeliverId, Storage>> delivers);

/// The FusedUpdate of a scan, with this delivery and this pooling.
FusedUpdate fused_update_of(const Graph& graph, ScanId i, std::optional<DeliverId> product,
                            std::optional<DeliverId> pooling);

}  // namespace gsyn
