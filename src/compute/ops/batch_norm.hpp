#pragma once

// Batch normalisation. Its parameters and statistics have a value for each feature, of the statistics_type. With a
// clock, a batch's statistics are those of its live elements.

#include <string_view>

#include "compute/ops/kernel.hpp"

namespace gsyn {

/// Moves running statistics towards those of a batch. Input: the activity. Outputs: the running mean and variance.
struct TrackMoments {
  static constexpr std::string_view name = "track_moments";

  double momentum = 0.1;

  GSYN_HOST_DEVICE double moved(double running, double batch) const {
    return momentum == 1 ? batch : (1 - momentum) * running + momentum * batch;
  }
  /// The running variance is the unbiased one. `batch` divides by `count`.
  GSYN_HOST_DEVICE double moved_variance(double running, double batch, double count) const {
    return count > 1 ? moved(running, batch * count / (count - 1)) : running;
  }
  void describe(OpTraits& traits) const;
  bool operator==(const TrackMoments&) const = default;
};

/// scale · (x − mean) / √(variance + epsilon) + shift.
struct BatchNorm {
  static constexpr std::string_view name = "batch_norm";
  enum Input : std::size_t { activity, scale, shift, mean, variance };
  /// The running statistics are optional.
  enum Output : std::size_t { result, running_mean, running_variance };

  double epsilon = 1e-5;
  /// Whether the mean and the variance are the batch's own. Those inputs are then not read.
  bool training = false;
  TrackMoments tracking{};
  bool follows_clock = false;  ///< whether it must heed the live batch, which libraries cannot

  void describe(OpTraits& traits) const;
  bool operator==(const BatchNorm&) const = default;
};

/// The backward pass of `forward`. Its inputs are those of that op, with the gradient of the result as the activity.
struct BatchNormBackward {
  static constexpr std::string_view name = "batch_norm_backward";
  /// The forward op's activity follows. It is read only for training, or for the gradients of the parameters.
  static constexpr std::size_t original = BatchNorm::variance + 1;
  /// Those of the parameters are optional, both or neither.
  enum Output : std::size_t { input_gradient, scale_gradient, shift_gradient };

  BatchNorm forward;
  Blend parameter_blend = Blend::overwrite();

  void describe(OpTraits& traits) const;
  bool operator==(const BatchNormBackward&) const = default;
};

}  // namespace gsyn
