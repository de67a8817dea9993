#pragma once

#include "types/layers/transfer_keys.hpp"

namespace gsyn {

bool decays_exactly(const Params& params);
/// The built-in neuron of this name, with the keys and the cost of an lca layer.
Dynamics sparse_code(const LayerKeys& keys, const std::string& name, const Transfer& transfer);

}  // namespace gsyn
