#pragma once

// What the kernel of an UpdateGradient is given, beside the arrays of its neurons.

#include "compute/ops/fused_operands.hpp"
#include "compute/ops/sites.hpp"

namespace gsyn::cuda {

/// A convolution with so few inputs that a warp holds its features' weights, and their gradients.
struct ThinOperands {
  static constexpr int most_inputs = 31;

  const std::uint32_t* source;  ///< bits, or floats
  int first;                    ///< the first input of the first row
  Index frame;
  Dims row_stride;
  int offsets[most_inputs];  // NOLINT(modernize-avoid-c-arrays)
  const float* weights;
  const float* bias;
  float* partial_sums;  ///< for each thread that has a feature: those of its weights, and then of its bias
  float gain;
};

struct GradientOperands {
  Sites sites;
  const Clock* clock;
  View<const float> gradient;
  View<const std::uint8_t> pooled_bits;
  ThinOperands product;
};

}  // namespace gsyn::cuda
