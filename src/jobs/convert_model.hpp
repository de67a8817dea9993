#pragma once

#include <filesystem>

#include "jobs/model_options.hpp"

namespace gsyn {

/// Writes the model of a .params file as YAML, with its arrays as .npy files beside it. It replaces no file. Returns a
/// line that says what it wrote.
std::string convert_model(const ModelOptions& options, const std::filesystem::path& to);

}  // namespace gsyn
