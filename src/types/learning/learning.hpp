#pragma once

#include "model/registry.hpp"

namespace gsyn {

void add_learning_rules(Registry& registry);
void add_statement_rule(Registry& registry);
void add_normalisers(Registry& registry);

}  // namespace gsyn
