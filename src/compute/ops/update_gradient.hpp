#pragma once

#include "compute/ops/kernel.hpp"
#include "compute/ops/update.hpp"

namespace gsyn {

/// Takes a layer's neurons through a block of steps again, and their gradients back through it. It can start from the
/// gradient of the layer's max pooling, which goes to the first winner of each window. Every launch has as many steps
/// as its Signature.
///
/// All but `pooled_bits` are floats without gaps. The outputs are the states of `backward`, which may be absent. One
/// with frames is written for each step, and may be a channel. Any other is written at the end. The gradients
/// of the weights and the bias of a delivery follow, and are added to.
struct UpdateGradient {
  static constexpr std::string_view name = "update_gradient";
  /// A thread keeps a neuron's channels and states of each step.
  static constexpr Index longest_block = 16;
  static constexpr std::size_t most_operands = 80;

  /// The channels and the arrays of the coefficients follow, as for an Update. Then come the states from before the
  /// block, and the states of `backward` from after it. Absent ones are `starts` and 0.
  enum Input : std::size_t { gradient, pooled_bits, source, weights, bias, first_channel };

  Update forward;
  Update backward;  ///< as `differentiate` makes it
  Dims extent;
  std::vector<float> starts;
  Spatial pool{1, 1, 1};
  /// One whose result is all of a channel, and whose activity needs no gradient. With a lag, it is instead the adjoint
  /// of the layer's loop, which passes the channel's gradient to earlier steps of the block. A route may decline
  /// either.
  std::optional<AnyOp> delivery{};
  std::size_t channel = 0;
  float gain = 1;
  Index lag = 0;

  /// Of each channel and output that has frames.
  Index frame() const { return round_up(extent.count(), Layout::vector_bytes / float_bytes(1)); }
  Index pool_cells() const { return pool[0] * pool[1] * pool[2]; }
  std::size_t channel_count() const { return forward.general->channel_count; }
  std::size_t state_count() const { return forward.general->state_count(); }
  std::size_t first_coefficient() const { return first_channel + channel_count(); }
  std::size_t first_state() const { return first_coefficient() + forward.coefficients.size(); }
  std::size_t first_carried() const { return first_state() + state_count(); }

  /// Whether the gradients depend on the channels and states of the steps, as those of linear equations do not.
  bool recomputes() const {
    const std::vector<bool> read = backward.general->reads(equations::Op::channel, backward.general->channel_count);
    return std::find(read.begin(), read.end() - 1, true) != read.end() - 1;
  }
};

}  // namespace gsyn
