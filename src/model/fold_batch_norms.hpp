#pragma once

#include "model/model.hpp"

namespace gsyn {

/// Where a connection with weights feeds a linear layer that only a batch_norm with stored statistics reads, one
/// connection with rescaled weights and bias takes the place of all three.
void fold_batch_norms(Model& model);

}  // namespace gsyn
