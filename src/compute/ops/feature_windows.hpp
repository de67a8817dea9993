#pragma once

// The ops whose windows slide across the features of each cell. Input: the activity. Output: the result.

#include <string_view>

#include "compute/ops/op.hpp"
#include "compute/ops/window.hpp"

namespace gsyn {

inline constexpr Index most_windowed_features = (Index{1} << 29) - 1;

/// Local response normalisation: x · (k + alpha / size · Σ x²)^−beta.
struct Lrn {
  static constexpr std::string_view name = "lrn";

  Index size = 5;
  double alpha = 1e-4;
  double beta = 0.75;
  double k = 1;

  /// An even window reaches further up than down, as in cuDNN.
  WindowAxis window() const { return {size, 1, 1, (size - 1) / 2}; }
  static void describe(OpTraits& traits);
  bool operator==(const Lrn&) const = default;
};

/// (Σ |x|^power)^(1 / power) over each window.
struct LpPool {
  static constexpr std::string_view name = "lp_pool";

  double power = 2;
  Index width = 2;
  Index stride = 1;

  WindowAxis window() const { return {width, stride}; }
  static void describe(OpTraits& traits);
  bool operator==(const LpPool&) const = default;
};

// The backward passes. Inputs: the gradient of the forward op's output, and its input. Output: the input's gradient.

struct LrnBackward {
  static constexpr std::string_view name = "lrn_backward";

  Lrn forward;

  static void describe(OpTraits& traits);
  bool operator==(const LrnBackward&) const = default;
};

/// The gradient is 0 wherever the input is.
struct LpPoolBackward {
  static constexpr std::string_view name = "lp_pool_backward";

  LpPool forward;

  static void describe(OpTraits& traits);
  bool operator==(const LpPoolBackward&) const = default;
};

}  // namespace gsyn
