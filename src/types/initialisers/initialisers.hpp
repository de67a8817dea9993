#pragma once

#include "model/registry.hpp"

namespace gsyn {

void add_initialisers(Registry& registry);

}  // namespace gsyn
