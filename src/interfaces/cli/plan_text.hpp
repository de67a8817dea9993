#pragma once

// What the planner decided, in words.

#include "interfaces/cli/table.hpp"
#include "interfaces/jobs/report.hpp"

namespace gsyn {

std::string store_text(const Graph& graph, ScanId layer);
/// The order of the work: a row for each unfused delivery and each layer's update, under a heading.
std::vector<Row> schedule_rows(const Model& model, const Graph& graph);
/// The passes' remarks, layer by layer, or nothing.
std::string remarks_text(const Graph& graph);

/// The share of a connection's deliveries that went by events. Empty for a connection that had no events to go by.
std::string event_share_text(const Job& job, const RunResult& result, std::size_t connection);

}  // namespace gsyn
