#pragma once

// What a training leaves in its folder: an array for each key that it has changed, and params that name those.

#include "results/output/output_folder.hpp"

namespace gsyn {

inline constexpr const char* validation_name = "validation.csv";

/// The values of each of a training's arrays, as its files order them.
using TrainedValues = std::vector<std::vector<float>>;

std::vector<PlannedFile> trained_files(const Model& model);
/// Each file appears whole or not at all, and the params come last.
void save_trained_model(const Model& model, const TrainedValues& values, OutputFolder& folder);

}  // namespace gsyn
