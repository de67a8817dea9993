#pragma once

#include <string_view>

#include "params/value.hpp"

namespace gsyn {

/// Applies "layers.conv1.tau=4" to `root`, creating what it lacks. The value is YAML, and `null` removes the key.
/// `place` is what later messages about the new value point to.
void apply_override(Value& root, std::string_view assignment, const Place& place);

}  // namespace gsyn
