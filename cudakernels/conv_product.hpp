#pragma once

#include <optional>

#include "compute/ops/kernel.hpp"
#include "cudakernels/card.hpp"

namespace gsyn::cuda {

/// Queues a delivery, which does nothing if `skip` is given and is true on the device by then.
using ConvProduct = std::function<void(const Binding& io, const bool* skip)>;

/// For real float32 activity through a convolution with many features, or its transpose at stride 1. It needs no
/// workspace. Gives null for anything else.
ConvProduct plan_conv_product(const Card& card, const AnyOp& op, const Signature& signature);

}  // namespace gsyn::cuda
