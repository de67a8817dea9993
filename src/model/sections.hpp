#pragma once

#include "model/registry.hpp"

namespace gsyn {

/// Throws unless each top-level key is a section, or holds values that are only there to be reused.
void check_sections(const Value& root, const Registry& registry);

}  // namespace gsyn
