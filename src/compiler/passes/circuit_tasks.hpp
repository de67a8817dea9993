#pragma once

#include "compiler/passes/task_list.hpp"

namespace gsyn {

/// The task whose kernel builds the table. It is never due.
Task table_task(const Graph& graph, const CircuitGroup& group);
/// Updates the scans of one phase or, without one, all of them, and sends their spikes.
void step_circuit(const Graph& graph, const CircuitGroup& group, std::optional<Index> phase, TaskList& tasks);

}  // namespace gsyn
