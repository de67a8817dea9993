#pragma once

#include "model/registry.hpp"

namespace gsyn {

void add_conv_connection(Registry& registry);
void add_dense_connection(Registry& registry);
void add_identity_connection(Registry& registry);
void add_pool_connection(Registry& registry);
void add_transpose_connection(Registry& registry);

}  // namespace gsyn
