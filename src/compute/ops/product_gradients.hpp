#pragma once

#include "compute/ops/implicit_gemm.hpp"
#include "compute/ops/kernel.hpp"

namespace gsyn {

/// The adjoint of a convolution or a matrix product, on a gradient. Unlike a delivery, it may lose what is below 2^-40
/// of the largest of a cell's features. Its routes decline what they do not cover, which is then the adjoint itself.
struct ActivityGradient {
  static constexpr std::string_view name = "activity_gradient";

  AnyOp adjoint;
};

/// The gradient of a convolution's or a matrix product's weights over a block of steps. Inputs: the activity as it is
/// stored, and the gradient of the result, without gaps. Its routes decline what they do not
/// cover, which is then a Correlate of floats.
struct WeightGradient {
  static constexpr std::string_view name = "weight_gradient";

  AnyOp forward;

  /// Gives nothing unless each row of the gradient is one of the product's, and reads the activity in place.
  std::optional<ImplicitGemm> gemm(const Signature& signature) const {
    const std::optional<ImplicitGemm> found = ImplicitGemm::of(forward, signature.inputs[0], signature.inputs[1]);
    const bool suits = found && found->kind == ImplicitGemm::Kind::forward && !found->padded && found->groups == 1;
    return suits ? found : std::nullopt;
  }
};

}  // namespace gsyn
