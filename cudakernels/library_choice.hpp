#pragma once

#include "compute/ops/implicit_gemm.hpp"
#include "compute/ops/kernel.hpp"

namespace gsyn::cuda {

/// Whether `auto` should leave a delivery to cuBLAS or cuDNN. It goes by the shape alone, so a run repeats bit for bit.
/// With `has_product`, dense real activity would go to a product kernel, and otherwise to the tile kernel.
bool library_is_faster(const ImplicitGemm& gemm, const Signature& signature, bool has_product);

}  // namespace gsyn::cuda
