#pragma once

#include "model/registry.hpp"

namespace gsyn {

/// `weights` and `bias`, for a connection type's table. `order` is the shape of a weights file.
Keys weight_keys(const std::string& order, const std::string& bias_doc);

/// Sets the weights and the bias of `wiring` from those keys.
void read_weight_keys(Params& params, const Ends& ends, const WeightShape& shape, Wiring& wiring);

}  // namespace gsyn
