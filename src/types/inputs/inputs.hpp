#pragma once

#include "model/registry.hpp"

namespace gsyn {

void add_input_layer(Registry& registry);
void add_images_layer(Registry& registry);
void add_events_layer(Registry& registry);

}  // namespace gsyn
