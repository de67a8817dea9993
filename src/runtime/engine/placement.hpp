#pragma once

// The second part of planning: which buffers a model needs, and where each array lies in them.

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "runtime/engine/exchange.hpp"

namespace gsyn {

/// The buffers that take cells to other ranks.
struct WirePlacement {
  Wire wire;
  std::shared_ptr<const Exchange> exchange;
  Operand buffer;
  Operand packed;
  Operand unpacked;
};

/// A data store whose halo has cells of other tiles.
struct SharedStore {
  std::size_t layer = 0;
  Operand values;
  Operand bits;
  Index frames = 1;
  Partition partition;     ///< what its readers need
  bool read_late = false;  ///< after the step has written it
  WirePlacement wire{};
};

/// Each operand is an interior. A data store's halo lies around it.
struct LayerPlacement {
  Operand activity;
  Operand bits;
  std::vector<Operand> channels;
  std::vector<Operand> held_drives;  ///< for each channel; it is the channel itself where nothing else is added
  std::vector<Operand> states;
  std::vector<Operand> traces;
  std::vector<Operand> starts;      ///< for each state whose start differs between neurons
  std::vector<Operand> parameters;  ///< for each that differs within the layer
  Operand shown_start;              ///< the potential of step zero, for a layer that keeps none
  Operand monitor;
  /// For an adaptive step.
  Operand error_figures;
  Operand own_figures;
  Operand step_memory;
  Operand history;
  Ring history_ring;
  std::optional<std::size_t> feed;  ///< among the plan's feeds
  Operand fed;                      ///< what the host has fed it
  bool read_before_update = false;  ///< whether something reads the previous step's activity in place

  std::optional<BufferId> store() const { return activity.buffer ? activity.buffer : bits.buffer; }
};

struct ConnectionPlacement {
  Operand activity;  ///< of the pre layer at the right step, with the connection's reach
  Operand weights;
  std::vector<Operand> parameters;
  Operand bias;
  Operand memory;
  std::vector<Operand> states;
  Operand trace;                                   ///< kept for the connection's adjoint
  Operand partial_sums;                            ///< its result, where that is still to be folded into the channel
  std::optional<WirePlacement> partial_sums_wire;  ///< where ranks have different cells of that
  Operand totals;                                  ///< of a batch normalisation over several ranks
  Operand whole_weights;                           ///< for normalisers that need other ranks' slices
  std::vector<Operand> learning;                   ///< by Learning::Operand
  /// The store that the rule's `pre` is copied from at the start of a step, if it changes within the step.
  Operand fleeting_pre;
};

struct TapPlacement {
  Operand sums;
  Operand reduced;
};

struct Recall {
  std::size_t layer = 0;
  Index age = 0;
  std::set<Index> restart_periods{};

  /// No restart comes between the present step and itself.
  static Recall of(const Connection& c, Index age) {
    return {c.pre, age, age > 0 ? c.restarts.periods() : std::set<Index>{}};
  }
  bool operator<(const Recall& other) const {
    return std::tie(layer, age, restart_periods) < std::tie(other.layer, other.age, other.restart_periods);
  }
};

struct Placement {
  std::vector<LayerPlacement> layers;
  std::vector<ConnectionPlacement> connections;
  std::vector<TapPlacement> taps;
  std::vector<std::map<Recall, Operand>> recalled;  ///< for each stage, the data stores that it fills from histories
  std::map<BufferId, SharedStore> shared;           ///< by the buffer of its values, or else of its bits
};

/// Fills in all of `plan` but its stages. Its strategy must be set.
Placement place(const Model& model, Plan& plan);

}  // namespace gsyn
