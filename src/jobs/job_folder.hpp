#pragma once

// What a job does with its output folder, in this order.

#include "engine/runner.hpp"
#include "jobs/job.hpp"
#include "output/output_folder.hpp"

namespace gsyn {

inline constexpr const char* resolved_name = "resolved.yaml";

std::unique_ptr<OutputFolder> open_folder(const Job& job, const std::filesystem::path& path, bool resumes = false);
void claim_folder(OutputFolder& folder, const Job& job);
void write_params(OutputFolder& folder, const Job& job);
/// For either, the probes' files must be closed.
void record_end(OutputFolder& folder, const Job& job, const std::string& status, const RunResult& result);
void record_failure(OutputFolder& folder, const Job& job, const std::exception& failure);

/// As .npy.
void save_array(const HeldArray& array, OutputFile file);

}  // namespace gsyn
