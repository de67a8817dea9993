#pragma once

// The files in which a run leaves the weights of each connection that learns.

#include "engine/executor.hpp"
#include "jobs/job.hpp"

namespace gsyn {

std::vector<PlannedFile> learned_weight_files(const Model& model);
void save_learned_weights(const Job& job, const Executor& executor, const CreateFile& create);

}  // namespace gsyn
