#pragma once

#include <string>

namespace gsyn::cuda {

/// Loads a library and its parts from a wheel on the Python path, if one has it and the process has no other copy.
/// The first copy of a soname serves the whole process, and PyTorch refuses a cuDNN older than its own. So a wheel
/// comes before the system, and the wheels beside PyTorch before any others.
void load_from_wheel(const std::string& soname);

}  // namespace gsyn::cuda
