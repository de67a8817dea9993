#pragma once

#include <string_view>

namespace gsyn {

/// Gives every cell of its output the same features. Input: a value for each feature.
struct AddBias {
  static constexpr std::string_view name = "add_bias";

  bool operator==(const AddBias&) const = default;
};

/// The adjoint of AddBias: the sum of each feature over the batch and all cells.
struct BiasGradient {
  static constexpr std::string_view name = "bias_gradient";

  bool operator==(const BiasGradient&) const = default;
};

}  // namespace gsyn
