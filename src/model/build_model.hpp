#pragma once

#include <filesystem>

#include "model/registry.hpp"

namespace gsyn {

/// Checks params and turns them into a model. It reads the headers of data files, and allocates no arrays.
/// Paths are relative to the folder of `file`.
Model build_model(const Value& root, const std::filesystem::path& file, const Registry& registry, bool embedded = false,
                  const SharedWork& shared_work = {}, const ParameterChoices& trained = {});

}  // namespace gsyn
