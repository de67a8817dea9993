#pragma once

#include "runtime/ranks/group.hpp"

namespace gsyn {

/// Follows --threads, or else OMP_NUM_THREADS, or else shares a machine's cores among its ranks.
void choose_threads(const std::optional<std::string>& threads, Group& ranks);

}  // namespace gsyn
