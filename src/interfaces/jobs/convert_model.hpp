#pragma once

#include <filesystem>

#include "files/params/value.hpp"
#include "interfaces/jobs/model_options.hpp"

namespace gsyn {

/// Writes params as YAML, with their arrays as .npy files beside it. It replaces no file, and leaves none if `check`
/// then throws. Returns a line that says what it wrote.
std::string save_model(Value params, const std::filesystem::path& to, const std::function<void()>& check);
/// The same for the model of a .params file.
std::string convert_model(const ModelOptions& options, const std::filesystem::path& to);

}  // namespace gsyn
