#pragma once

#include <map>
#include <string>
#include <vector>

#include "compute/ops/backend.hpp"
#include "runtime/engine/plan.hpp"

namespace gsyn {

/// In bytes. They are doubles, since a refused model's sum may not fit an integer.
struct MemoryNeed {
  double device = 0;
  double staging = 0;  ///< on the host: the mirror of each queue, and weights on their way to the device

  double total() const { return device + staging; }
};

/// A plan with a kernel for each task on one device. Nothing is allocated yet.
struct Program {
  Plan plan;
  std::vector<Kernel> setup;
  std::vector<Kernel> kernels;      ///< of each task
  std::vector<std::string> routes;  ///< that each connection took
  Index scratch_bytes = 0;
  MemoryNeed memory;
  bool chooses_by_block = false;  ///< whether a route follows the activity of whole time blocks, on any rank

  /// The last step up to which a run of this many steps gives the bits of a longer one.
  Index settled_steps(Index steps) const { return chooses_by_block ? plan.block_start(steps) : steps; }
};

/// The device memory of each layer, connection and probe that has any, with the routes' own copies of the weights.
std::map<const Part*, double> bytes_by_owner(const Program& program);

/// Plans the model and chooses its routes. Throws InputError where a route cannot be met or the model does not fit.
/// It takes a rank's model, which must outlive the result.
Program compile(const Model& model, Backend& backend, const PlanOptions& options, Group& ranks);
/// The same for a plan that is made already, on one rank.
Program compile(const Model& model, Plan plan, Backend& backend, const PlanOptions& options);

}  // namespace gsyn
