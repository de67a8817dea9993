#pragma once

#include "model/registry.hpp"

namespace gsyn {

void add_accuracy_probe(Registry& registry);
void add_record_probe(Registry& registry);

}  // namespace gsyn
