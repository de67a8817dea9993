#pragma once

// The ops with weights. Inputs: the activity and the weights. Output: the result.

#include <optional>
#include <string_view>

#include "compute/ops/op.hpp"
#include "compute/ops/window.hpp"

namespace gsyn {

/// Cross-correlation. The weights are [out features, kz, ky, kx, in features / groups].
struct Conv {
  static constexpr std::string_view name = "conv";

  Window window;
  Index groups = 1;

  bool is_depthwise(const Dims& weights) const { return groups > 1 && weights.f == 1; }
  void describe(OpTraits& traits) const;
  bool operator==(const Conv&) const = default;
};

/// The adjoint of `forward`, on the same weights.
struct ConvTranspose {
  static constexpr std::string_view name = "conv_transpose";

  Conv forward;

  /// At stride 1 it is a convolution with the weights mirrored. That one's padding may be negative.
  std::optional<Conv> as_mirrored_conv() const {
    Conv mirrored = forward;
    for (WindowAxis& axis : mirrored.window.axes) {
      if (axis.stride > 1) return std::nullopt;
      axis.padding = axis.width() - 1 - axis.padding;
    }
    return mirrored;
  }
  void describe(OpTraits& traits) const;
  bool operator==(const ConvTranspose&) const = default;
};

/// The gradient of the weights of `forward`. Inputs: its activity, and the gradient of its result.
struct ConvWeightGradient {
  static constexpr std::string_view name = "conv_weight_gradient";

  Conv forward;

  bool operator==(const ConvWeightGradient&) const = default;
};

/// A convolution with weights of its own at each output cell. They are [out cells × out features, kz, ky, kx, in
/// features / groups].
struct Local {
  static constexpr std::string_view name = "local";

  Conv geometry;

  void describe(OpTraits& traits) const;
};

/// The adjoint of Local, on the same weights.
struct LocalTranspose {
  static constexpr std::string_view name = "local_transpose";

  Conv geometry;

  void describe(OpTraits& traits) const;
};

/// A matrix product. The weights are [outputs, inputs], and both sides are flattened in NHWC order.
struct Dense {
  static constexpr std::string_view name = "dense";

  static void describe(OpTraits& traits);
};

/// The adjoint of Dense, on the same weights.
struct DenseTranspose {
  static constexpr std::string_view name = "dense_transpose";

  static void describe(OpTraits& traits);
};

}  // namespace gsyn
