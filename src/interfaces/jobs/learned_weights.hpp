#pragma once

// The files in which a run leaves the weights of each connection that learns.

#include "interfaces/jobs/job.hpp"
#include "results/output/output_folder.hpp"
#include "runtime/engine/executor.hpp"

namespace gsyn {

std::vector<PlannedFile> learned_weight_files(const Model& model);
/// Every rank calls it, and only the root has a folder. It saves all that can be written, and returns the error of the
/// first that cannot. Throws Diverged for weights that are not finite.
std::exception_ptr save_learned_weights(const Job& job, const Executor& executor, OutputFolder* folder);

}  // namespace gsyn
