#pragma once

#include <cstddef>

#include "compute/ops/implicit_gemm.hpp"
#include "cudakernels/recurrent/tiling.hpp"

namespace gsyn::cuda::recurrent {

/// The kernel's packed copy of the weights.
struct Weights {
  int* too_wide;   ///< set where some neuron's weights span more powers of two than two float16 parts can hold
  float* unscale;  ///< for each neuron
  /// [tile, chunk], and within each the operands of the tensor cores as [product, part, lane]. Weights that are too
  /// wide are floats in the same bytes, as [input, neuron].
  std::byte* chunks;

  static Weights in(std::byte* memory, const Placement& placement);
  static Index bytes(const Placement& placement);
};

void pack(cudaStream_t stream, const Placement& placement, const ImplicitGemm& gemm, const float* weights,
          const Weights& packed);

}  // namespace gsyn::cuda::recurrent
