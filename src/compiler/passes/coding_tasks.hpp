#pragma once

#include "compiler/passes/task_list.hpp"

namespace gsyn {

/// The CodingStep of a sparse code, with what its loop needs around it. `after` changes the code's activity.
void step_code(const Graph& graph, ScanId code, const Tasks& after, TaskList& tasks);

}  // namespace gsyn
