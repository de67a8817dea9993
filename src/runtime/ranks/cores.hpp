#pragma once

#include <vector>

#include "core/index.hpp"

namespace gsyn {

/// For each CPU, 1 if this process may run on it, and otherwise 0.
std::vector<Index> allowed_cpus();

/// Whether those are the hardware threads of a single core.
bool is_bound_to_one_core();

}  // namespace gsyn
