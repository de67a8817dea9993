#pragma once

// The tasks for a host that owns the layers, and asks for one connection's delivery at a time.

#include "compiler/graph/graph.hpp"

namespace gsyn {

/// A connection with all its weight sets. Its ranges are of the graph's tasks.
struct LoneDelivery {
  std::size_t connection = 0;
  Range delivering;
  Range restarting;
  /// These have no memory. The host lends its own on each delivery.
  BufferId store = 0;
  BufferId gsyn = 0;
  BufferId clock = 0;  ///< it counts this connection's deliveries, if anything reads that
};

struct LoneGraph {
  Graph graph;
  std::vector<LoneDelivery> deliveries;
};

/// Each layer's data store has its halo, and its GSyn buffer has its channels without gaps.
LoneGraph lower_lone_deliveries(const Model& model, std::span<const Halo> halos);

}  // namespace gsyn
