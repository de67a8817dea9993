#pragma once

#include "compiler/graph/graph.hpp"

namespace gsyn {

/// The graph of `own`, which is a rank's share of `whole`. Every rank gets the same streams, edges and nodes, and its
/// own tasks within them.
Graph lower(const Model& whole, const Model& own);

/// They return a connection's states to their starts.
Tasks synapse_starts(const Connection& c, const ConnectionArrays& arrays);

}  // namespace gsyn
