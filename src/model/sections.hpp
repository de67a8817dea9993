#pragma once

#include "model/registry.hpp"

namespace gsyn {

/// Throws unless each top-level key is a section, or holds values that are only there to be reused.
void check_sections(const Value& root, const Registry& registry);

/// The entries of the section `neurons`, apart from those that only hold values for reuse.
std::vector<const Entry*> neuron_definitions(const Value& root);

/// For a section that is about to be taken out: what it reused would then look like a misspelling of it.
void drop_templates_of(Value& root, std::string_view section);

}  // namespace gsyn
