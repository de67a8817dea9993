#pragma once

// A user's neuron as machine code, from the system's C++ compiler.

#include <filesystem>
#include <memory>
#include <optional>

#include "compute/cpu/neurons/run.hpp"
#include "equations/step.hpp"

namespace gsyn::cpu {

/// The one that GSYN_CXX names, or else the first on the PATH. Throws InputError where the named one is missing.
std::optional<std::filesystem::path> find_compiler();

/// Null where there is no compiler, or one that nobody asked for fails.
std::shared_ptr<const StepFunction> compile_step(const equations::Step& step, int lanes);

}  // namespace gsyn::cpu
