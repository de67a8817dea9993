#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/graph/graph.hpp"
#include "compiler/passes/options.hpp"
#include "compute/ops/backend.hpp"

namespace gsyn {

/// In bytes. They are doubles, since a refused model's sum may not fit an integer.
struct MemoryNeed {
  double device = 0;
  double staging = 0;  ///< on the host: the mirror of each queue and wire, and weights on their way to the device
};

/// A graph with a kernel for each task on one device. Nothing is allocated yet.
struct Program {
  Graph graph;
  std::vector<Kernel> setup{};
  std::vector<Kernel> kernels{};                  ///< of each task
  std::vector<std::optional<BufferId>> packed{};  ///< each kernel's own copy of its weights
  BufferId scratch = 0;
  std::vector<std::string> routes{};  ///< that each connection took
  MemoryNeed memory{};
  bool chooses_by_block = false;  ///< whether a route follows the activity of whole blocks. It is set for checkpoints.

  /// The last step up to which a run of this many steps gives the bits of a longer one.
  Index settled_steps(Index steps) const { return chooses_by_block ? graph.windows.start(steps) : steps; }
};

/// The buffers that the host sends or adds up, and so mirrors.
std::set<BufferId> message_buffers(const Graph& graph);
/// The device memory of each layer, connection and probe that has any. Parts may share some of it.
std::map<const Part*, double> bytes_by_owner(const Graph& graph);

/// Compiles `own`, which is a rank's share of `whole` and must outlive the result. Throws InputError where a route
/// cannot be met, or the model does not fit beside the other ranks of its machine.
Program compile(const Model& whole, const Model& own, Backend& backend, const PlanOptions& options, Index ranks_here);
/// The last steps of that, for a graph that has its tasks.
Program build(const Model& model, Graph graph, Backend& backend, const PlanOptions& options);

}  // namespace gsyn
