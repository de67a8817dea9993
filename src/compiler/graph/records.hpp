#pragma once

#include "compiler/graph/graph.hpp"

namespace gsyn {

/// The tasks that take a record's frames from `source`, or its one frame from before the first step.
Tasks record_tasks(const Graph& graph, const Record& record, Operand source, bool is_initial);

}  // namespace gsyn
