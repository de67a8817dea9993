#pragma once

// The tasks that the plan puts around a step's updates.

#include "runtime/engine/task_list.hpp"

namespace gsyn {

/// For a connection, before the first delivery of its phase: its trace and its running statistics.
void prepare_delivery(const Model& model, const Placement& placement, std::size_t connection, TaskList& tasks);
void deliver(const Model& model, const Plan& plan, std::size_t connection, const Operand& channel, float beta,
             TaskList& tasks);
/// They return a connection's states to their starts.
Tasks synapse_starts(const Connection& c, const ConnectionPlacement& placed);
/// Whether it takes the statistics of a batch that lies on several ranks.
bool shares_moments(const Connection& c);
/// What the cells of a spill beyond the post layer's edge repeat.
Border fold_border(const Model& model, const Connection& c);

/// Whether a normaliser takes weights together that lie on several ranks.
bool needs_whole_weights(const AnyOp& normaliser, const ConnectionTiles& tiles);
/// For the set-up.
Tasks normalising_tasks(const Connection& c, const ConnectionPlacement& placed);
/// For a connection that learns: before a step's first delivery, and after its last update.
Tasks tasks_before_learning(const Model& model, const Connection& c, const ConnectionPlacement& placed);
Tasks learning_tasks(const Connection& c, const ConnectionPlacement& placed);

/// After all the learning of a stage: weights are copied, and their patches normalised.
Tasks following_tasks(const Model& model, const Placement& placement, std::size_t stage, const Strategy& strategy);
/// A layer's glances before its update, or those after.
Tasks glance_tasks(const Model& model, const Plan& plan, std::size_t layer, bool after, bool in_step_zero = false);
/// The update of a layer on its own.
Task update_task(const Model& model, const LayerPlacement& placed, std::size_t layer);
/// Writes the start of a state.
Task start_task(const Model& model, const Placement& placement, std::size_t layer, std::size_t state,
                const Operand& target);
/// What a layer does in step zero, after any deliveries.
Tasks opening_tasks(const Model& model, const Plan& plan, std::size_t layer);

/// For a layer with an adaptive step, after a step's last update.
Tasks adaptive_step_tasks(const Model& model, const Placement& placement, std::size_t layer);
Tasks tap_tasks(const Model& model, const Placement& placement, const Plan& plan, std::size_t tap,
                bool in_step_zero = false);
/// One of a layer's arrays.
Operand array_of(const Model& model, const Placement& placement, std::size_t part, const Variable& variable);

}  // namespace gsyn
