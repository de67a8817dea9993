#pragma once

#include "compute/ops/kernel_table.hpp"
#include "cudakernels/card.hpp"

namespace gsyn::cuda {

/// They must come before the portable kernels, which take whatever they decline.
void add_learning_kernels(KernelTable& table, const Card& card);

}  // namespace gsyn::cuda
