#pragma once

#include "interfaces/jobs/checkpointer.hpp"
#include "interfaces/jobs/job_folder.hpp"

namespace gsyn {

/// Runs a job into a folder, and returns the steps that it has reached. Only the root's `output` counts. A run of a
/// sweep prints nothing but warnings, and notes its inputs for the sweep's next start.
Index run_job(Job& job, const std::filesystem::path& output, Resume resume, Checksums& checksums, bool in_sweep);

void run_sweep(const Request& request, const ModelOptions& options, const std::filesystem::path& output, bool resume,
               Group& ranks);

}  // namespace gsyn
