#pragma once

// The layers and probes that exist for translated PetaVision models. Any model may use them.

#include "model/registry.hpp"

namespace gsyn {

void add_frames_layer(Registry& registry);
void add_potential_layer(Registry& registry);
void add_retina_layer(Registry& registry);
void add_time_scale_layer(Registry& registry);
void add_pvp_probe(Registry& registry);
void add_log_probe(Registry& registry);

}  // namespace gsyn
