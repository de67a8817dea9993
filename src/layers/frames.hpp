#pragma once

#include "model/registry.hpp"

namespace gsyn {

void add_frames_layer(Registry& registry);

}  // namespace gsyn
