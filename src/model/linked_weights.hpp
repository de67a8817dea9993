#pragma once

// The keys by which the weights of several connections change together. They are read once all are lowered.

#include "model/registry.hpp"

namespace gsyn {

/// `copies` and `normalise_patches`.
Keys linked_weight_keys();
/// For the connection whose first weight set is `first`. `first_sets` has those of all. It also reads a clone's
/// `teaches`, and goes before any `link_normalising`.
void link_weights(const Params& params, std::size_t first, const Names& first_sets, Model& model);
void link_normalising(Params& params, std::size_t first, const Names& first_sets, Model& model);

}  // namespace gsyn
