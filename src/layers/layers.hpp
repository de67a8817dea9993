#pragma once

#include "model/registry.hpp"

namespace gsyn {

void add_input_layer(Registry& registry);
/// The layers that are driven by G = excitatory − inhibitory.
void add_driven_layers(Registry& registry);

}  // namespace gsyn
