#pragma once

#include "model/registry.hpp"

namespace gsyn {

void add_rate_layers(Registry& registry);
void add_spiking_layers(Registry& registry);
void add_nonlinear_layers(Registry& registry);
void add_stimulus_layers(Registry& registry);
void add_general_lif_layer(Registry& registry);
void add_conductance_layer(Registry& registry);
void add_lca_layer(Registry& registry);
/// The types of the params' section `neurons`. Each takes the place of any other of its name.
void add_defined_layers(const Value& root, Registry& registry);

}  // namespace gsyn
