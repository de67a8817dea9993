#pragma once

// The tasks of learning and of probes, which the plan puts around a step's deliveries and updates.

#include "engine/placement.hpp"

namespace gsyn {

using Tasks = std::vector<Task>;

/// For the set-up.
Tasks normalising_tasks(const Connection& c, const ConnectionPlacement& placed);
/// For a connection that learns: before a step's first delivery, and after its last update.
Tasks tasks_before_learning(const Model& model, const Connection& c, const ConnectionPlacement& placed);
Tasks learning_tasks(const Connection& c, const ConnectionPlacement& placed);

/// For a layer with an adaptive step, after a step's last update.
Tasks adaptive_step_tasks(const Model& model, const Placement& placement, std::size_t layer);
Tasks tap_tasks(const Model& model, const Placement& placement, const Plan& plan, std::size_t tap);

}  // namespace gsyn
