#pragma once

#include "model/registry.hpp"

namespace gsyn {

/// A key that takes a file, a number or an initialiser.
Key weights_key(std::string name, std::string doc);
Weights read_weights(Params& params, const std::string& key, const BuildContext& context, const WeightShape& shape);

/// `weights` and `bias`, for a connection type's table. `order` is the shape of a weights file.
Keys weight_keys(const std::string& order, const std::string& bias_doc);

/// Sets the weights and the bias of `lowered` from those keys.
void read_weight_keys(Params& params, const BuildContext& context, const WeightShape& shape, Lowered& lowered);
/// The bias alone, for weights of this shape. Of several weight sets, the first has it.
void read_bias_key(Params& params, const BuildContext& context, const WeightShape& shape, Lowered& lowered);

/// An array like the connection's own weight set.
Weights read_like_weights(Params& params, const std::string& key, const BuildContext& context);

}  // namespace gsyn
