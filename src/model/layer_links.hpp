#pragma once

// The keys of every layer that say when it updates, and which other layers it looks at.

#include "model/registry.hpp"

namespace gsyn {

Keys layer_link_keys();
/// Every layer must have its dynamics.
void read_layer_links(Params& params, Layer& layer, const Model& model);
/// Gives each input with a margin a companion layer that includes it, which the connections with a reach then read.
void add_margins(Model& model);

/// The first state of a layer that has a potential, and else its activity.
Variable potential_of(const Layer& layer);

}  // namespace gsyn
