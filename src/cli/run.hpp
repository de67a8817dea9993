#pragma once

#include "cli/checkpointer.hpp"
#include "jobs/job_folder.hpp"

namespace gsyn {

/// Runs a job into a folder, and returns the steps that it has reached. Only the root's `output` counts. A `quiet` run
/// prints nothing but warnings.
Index run_job(Job& job, const std::filesystem::path& output, Resume resume, bool quiet);

void run_sweep(const Request& request, const ModelOptions& options, const std::filesystem::path& output, bool resume,
               Group& ranks);

}  // namespace gsyn
