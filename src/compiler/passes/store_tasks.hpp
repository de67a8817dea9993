#pragma once

// The tasks that keep data stores whole: their two forms, their halos and their histories.

#include "compiler/passes/task_list.hpp"

namespace gsyn {

/// Before the first delivery of a step: clears a scan's own store at restarts.
void prepare_store(const Graph& graph, ScanId scan, TaskList& tasks);
/// After a scan has written its store, as floats, packed or both.
void publish_store(const Graph& graph, ScanId scan, bool has_values, bool has_packed, TaskList& tasks);
/// Fills a store that is a copy.
void fill_copy(const Graph& graph, const Store& copy, TaskList& tasks);

}  // namespace gsyn
