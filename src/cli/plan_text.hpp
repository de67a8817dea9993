#pragma once

// What the planner decided, in words.

#include "cli/job.hpp"
#include "cli/table.hpp"
#include "engine/runner.hpp"

namespace gsyn {

std::string store_text(const LayerStrategy& layer);
/// The layers or the connection that a probe watches.
std::string watched_text(const Model& model, const Probe& probe);
/// The order of the work: a row for each unfused delivery and each layer's update, under a heading.
std::vector<Row> schedule_rows(const Model& model, const Strategy& strategy);

/// The deliveries that a connection made in a run.
Index delivery_count(const Job& job, const RunResult& result, std::size_t connection);
/// The share of them that went by events.
double event_share(const Job& job, const RunResult& result, std::size_t connection);
/// Empty for a connection that had no events to go by.
std::string event_share_text(const Job& job, const RunResult& result, std::size_t connection);

}  // namespace gsyn
