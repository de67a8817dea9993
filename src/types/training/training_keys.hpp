#pragma once

// The key tables of the section `training`, and of the mappings within it.

#include "files/params/key.hpp"

namespace gsyn {

Keys training_keys();
/// For the keys loss, optimiser, surrogate, rate_penalty and validation.
std::vector<std::pair<std::string, Keys>> training_parts();

}  // namespace gsyn
