#pragma once

// From a host's layers and the params of its connections to a Model.

#include "gsyn/connection.hpp"
#include "interfaces/jobs/request.hpp"

namespace gsyn::embed {

Halo halo_of(const Layer& layer);

/// Its layers are the host's, in their order.
Model host_model(const std::vector<Layer>& layers, Value params, const ModelOptions& options);

/// The params of a model whose one connection has these keys.
Value with_one_connection(Value keys, const Layer& pre, const Layer& post);

}  // namespace gsyn::embed
