#pragma once

#include "compiler/graph/graph.hpp"
#include "compiler/passes/router.hpp"

namespace gsyn {

/// All that a pass may know beyond its graph: the options, what the device's kernels take, and the sizes on one tile.
/// The ranks of a run all ask about the same tile, so they decide alike without a message.
class Target {
 public:
  /// `tile` is a graph of the same model, of which only the shapes count.
  Target(const Router& router, const Graph& tile);

  const PlanOptions& options() const { return router_.options(); }
  const Router& router() const { return router_; }
  const Graph& tile() const { return tile_; }

  /// Of one step of a stream, as floats.
  double frame_bytes(ScanId stream) const;
  /// What the frames of one stage's blocks may take.
  double block_budget() const { return block_budget_; }

  /// Whether a FusedUpdate can do the scan, with this pooling.
  bool takes_blocks(const Graph& graph, ScanId scan, std::optional<DeliverId> pooling = {}) const;
  /// The route of gsyn's own kernels that the delivery would take on activity that is stored so, if any.
  std::optional<std::string> own_route(const Graph& graph, DeliverId i, Storage storage) const;
  /// The kernel that does the delivery within its scan's update, if there is one.
  std::optional<Kernel> fused_kernel(const Graph& graph, DeliverId i, Storage storage) const;
  /// The same for a delivery from the scan's own spikes, within blocks that are longer than its lag.
  std::optional<Kernel> recurrent_kernel(const Graph& graph, DeliverId i, Storage storage) const;

 private:
  Signature signature_of(const Graph& graph, DeliverId i, Storage storage, Index steps) const;

  const Router& router_;
  const Graph& tile_;
  double block_budget_;
};

}  // namespace gsyn
