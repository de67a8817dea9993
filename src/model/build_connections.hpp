#pragma once

#include "model/typed_params.hpp"

namespace gsyn {

/// Fills in the connections of `model`, whose layers are built. `declared` has the name, type and place of each entry
/// of `all`.
void build_connections(std::vector<TypedParams<ConnectionType>>& all, const std::vector<Connection>& declared,
                       const Registry& registry, const SharedWork& shared_work, Model& model);

}  // namespace gsyn
