#pragma once

#include <nlohmann/json_fwd.hpp>

#include "interfaces/jobs/job.hpp"
#include "runtime/engine/runner.hpp"

namespace gsyn {

/// The contents of run.json. Without a result, it describes a run that is under way or has failed.
nlohmann::ordered_json report_of(const Job& job, const std::string& status, const RunResult* result = nullptr);

/// The layers or the connection that a probe watches.
std::string watched_text(const Model& model, const Probe& probe);
/// The deliveries that a connection made in a run.
Index delivery_count(const Job& job, const RunResult& result, std::size_t connection);
/// The share of them that went by events.
double event_share(const Job& job, const RunResult& result, std::size_t connection);

}  // namespace gsyn
