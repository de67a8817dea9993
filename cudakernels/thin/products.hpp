#pragma once

// Products that stay fast where one side of the result is thin.

#include "compute/ops/implicit_gemm.hpp"
#include "cudakernels/conv_product.hpp"

namespace gsyn::cuda {

/// For real float32 activity into a Dense or its transpose with many outputs, and any number of rows. It reads the
/// weights as they are, and reserves its scratch memory in `kernel`. Gives null for anything else.
ConvProduct plan_dense_product(const Card& card, const AnyOp& op, const Signature& signature, Kernel& kernel);

/// The share of active inputs below which events beat that product, for few rows and many weights.
float dense_event_density(Index rows);

/// For real float32 activity into a convolution or its transpose with long rows and at most 16 columns. It takes no
/// events.
std::optional<Kernel> plan_thin_conv(const Card& card, const AnyOp& op, const ImplicitGemm& gemm,
                                     const Signature& signature);

/// For bits, with short rows and at most 4 columns. It takes no events.
std::optional<Kernel> plan_thin_spikes(const Card& card, const ImplicitGemm& gemm, const Signature& signature);

}  // namespace gsyn::cuda
