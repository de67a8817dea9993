#pragma once

// The first half of planning: which buffers a model needs, and where each array lies in them.

#include <map>
#include <vector>

#include "engine/plan.hpp"

namespace gsyn {

/// Each operand is an interior. A data store's halo lies around it.
struct LayerPlacement {
  Operand activity;
  std::vector<Operand> channels;
  std::vector<Operand> states;
  std::map<Index, Operand> recalled;  ///< by lag: the data stores that delayed connections read
  Operand history;
  Ring history_ring;
  std::optional<std::size_t> feed;    ///< among the plan's feeds
  std::vector<std::size_t> incoming;  ///< connections, in the order in which they are summed
  bool read_before_update = false;    ///< whether a connection reads the previous step's activity in place
};

struct ConnectionPlacement {
  Operand activity;  ///< of the pre layer at the right step, with the connection's reach
  Operand weights;
  Operand bias;
  Operand trace;  ///< kept for the connection's adjoint
  Operand spill;  ///< for an adjoint: its result with the halo that is still to be folded
};

struct Placement {
  std::vector<LayerPlacement> layers;
  std::vector<ConnectionPlacement> connections;
};

/// Fills in all of `plan` but the tasks of a step.
Placement place(const Model& model, Plan& plan);

}  // namespace gsyn
