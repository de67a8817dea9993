#pragma once

// The ops with weights. Inputs: the activity and the weights. Output: the result.

#include <string_view>

#include "ops/window.hpp"

namespace gsyn {

/// Cross-correlation. The weights are NHWC: [out features, kz, ky, kx, in features / groups].
struct Conv {
  static constexpr std::string_view name = "conv";

  Window window;
  Index groups = 1;
};

/// The adjoint of `forward`, on the same weights.
struct ConvTranspose {
  static constexpr std::string_view name = "conv_transpose";

  Conv forward;
};

/// A matrix product. The weights are [outputs, inputs], and both sides are flattened in NHWC order.
struct Dense {
  static constexpr std::string_view name = "dense";
};

/// The adjoint of Dense, on the same weights.
struct DenseTranspose {
  static constexpr std::string_view name = "dense_transpose";
};

}  // namespace gsyn
