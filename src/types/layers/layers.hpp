#pragma once

#include "model/registry.hpp"

namespace gsyn {

void add_rate_layers(Registry& registry);
void add_spiking_layers(Registry& registry);
void add_general_lif_layer(Registry& registry);
void add_conductance_layer(Registry& registry);
void add_lca_layer(Registry& registry);

}  // namespace gsyn
