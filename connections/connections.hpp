#pragma once

#include "model/registry.hpp"

namespace gsyn {

void add_batch_norm_connection(Registry& registry);
void add_clone_connection(Registry& registry);
void add_conv_connection(Registry& registry);
void add_conv_transpose_connection(Registry& registry);
void add_dense_connection(Registry& registry);
void add_identity_connection(Registry& registry);
void add_local_connection(Registry& registry);
void add_lp_pool_connection(Registry& registry);
void add_lrn_connection(Registry& registry);
void add_patch_connection(Registry& registry);
void add_pool_connection(Registry& registry);
void add_product_connection(Registry& registry);
void add_slice_connection(Registry& registry);
void add_rescale_connection(Registry& registry);
void add_total_connection(Registry& registry);
void add_sparse_connection(Registry& registry);
void add_transpose_connection(Registry& registry);

}  // namespace gsyn
