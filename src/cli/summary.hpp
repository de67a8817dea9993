#pragma once

#include <nlohmann/json_fwd.hpp>

#include "cli/job.hpp"
#include "engine/runner.hpp"

namespace gsyn {

/// Prints the firing rates, the routes, the probes' results and the speed, and warns of silent or saturated layers.
void print_summary(const Job& job, const RunResult& result);

/// The contents of run.json. Without a result, it describes a run that is under way or has failed.
nlohmann::ordered_json report_of(const Job& job, const std::string& status, const RunResult* result = nullptr);

/// Names the layers that never fired, or always did, and the connections whose weights ruled out the tensor cores.
void warn_of_extremes(const Model& model, const RunResult& result);

}  // namespace gsyn
