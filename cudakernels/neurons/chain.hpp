#pragma once

#include "compute/ops/kernel_table.hpp"
#include "cudakernels/card.hpp"

namespace gsyn::cuda {

void add_chain_kernels(KernelTable& table, const Card& card);

}  // namespace gsyn::cuda
