#pragma once

// The tasks of one scan's step, as the passes have fused them.

#include "compiler/passes/task_list.hpp"

namespace gsyn {

void read_input(const Graph& graph, const Input& input, TaskList& tasks);
/// The deliveries that are no part of its update.
void deliver_to(const Graph& graph, ScanId i, TaskList& tasks);
/// Its update, `after` that, and then whatever its stores need. `input` is null unless it has one.
void update(const Graph& graph, ScanId i, const Input* input, const Tasks& after, TaskList& tasks);
/// Whether its kernel returns its states to their start.
bool restarts_itself(const Graph& graph, ScanId scan);

}  // namespace gsyn
