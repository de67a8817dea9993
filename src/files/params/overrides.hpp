#pragma once

#include <string_view>

#include "files/params/value.hpp"

namespace gsyn {

/// Applies "layers.conv1.tau=4" to `root`, creating what it lacks. The value is YAML, and `null` removes the key.
/// `place` is what later messages about the new value point to.
void apply_override(Value& root, std::string_view assignment, const SourceLocation& location);
/// The path before the `=`.
std::string_view key_of(std::string_view assignment);
/// The same for a value that is already parsed.
void set_key(Value& root, std::string_view path, const Value& value, const SourceLocation& location);

}  // namespace gsyn
