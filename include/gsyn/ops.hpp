#pragma once

// The operations, on views that the caller owns. docs/reference/operations.md has their formulas, types and routes.
//
// A bad argument throws std::invalid_argument before anything is written. Each tensor has its own format, and an
// output must not overlap another argument. `dx` is the gradient of `x`, and has its shape. A list in the options has
// one number for all spatial axes, or one for each.

#include <optional>

#include "gsyn/context.hpp"
#include "gsyn/tensor.hpp"

namespace gsyn::ops {

/// How an output is written: out = alpha · result + beta · out. With beta 0 the old values are not read.
struct Scaling {
  double alpha = 1;
  double beta = 0;
};

constexpr Scaling accumulate(double scale = 1) { return {scale, 1}; }

/// The cells beyond each end of each spatial axis.
struct Padding {
  Extents before{0};
  Extents after{};  ///< empty for the same as before
  bool fills_out = false;

  static Padding valid() { return {}; }
  /// What gives input / stride outputs, rounded up. It is centred, with an odd cell at the end.
  static Padding same() { return {.fills_out = true}; }
};

// Bias

/// One value for each feature of `x`: the shape of a bias, and of batch normalisation's parameters and statistics.
TensorShape feature_shape(const TensorShape& x);

void add_bias(Context& context, const ConstTensorView& bias, const TensorView& y, Scaling scaling = accumulate());
void bias_gradient(Context& context, const ConstTensorView& dy, const TensorView& dbias,
                   Scaling scaling = accumulate());

// Convolution. Weights are [out, kernel…, in / groups] as NHWC, and [out, in / groups, kernel…] as NCHW.

struct ConvOptions {
  Extents stride{1};
  Extents dilation{1};
  Padding padding{};
  std::int64_t groups = 1;
};

TensorShape conv_shape(const TensorShape& x, const TensorShape& weights, const ConvOptions& options = {});

/// With int8 input and weights, the bias and `y` are int32.
void conv(Context& context, const ConstTensorView& x, const ConstTensorView& weights,
          const std::optional<ConstTensorView>& bias, const TensorView& y, const ConvOptions& options = {},
          Scaling scaling = {});
void conv_input_gradient(Context& context, const ConstTensorView& dy, const ConstTensorView& weights,
                         const TensorView& dx, const ConvOptions& options = {}, Scaling scaling = {});
void conv_weight_gradient(Context& context, const ConstTensorView& x, const ConstTensorView& dy,
                          const TensorView& dweights, const ConvOptions& options = {}, Scaling scaling = accumulate());

// Depthwise convolution: a group for each feature. The weights have features · multiplier outputs and 1 input.

struct DepthwiseOptions {
  Extents stride{1};
  Extents dilation{1};
  Padding padding{};
  std::int64_t multiplier = 1;
};

TensorShape depthwise_conv_shape(const TensorShape& x, const TensorShape& weights,
                                 const DepthwiseOptions& options = {});

void depthwise_conv(Context& context, const ConstTensorView& x, const ConstTensorView& weights,
                    const std::optional<ConstTensorView>& bias, const TensorView& y,
                    const DepthwiseOptions& options = {}, Scaling scaling = {});
void depthwise_conv_input_gradient(Context& context, const ConstTensorView& dy, const ConstTensorView& weights,
                                   const TensorView& dx, const DepthwiseOptions& options = {}, Scaling scaling = {});
void depthwise_conv_weight_gradient(Context& context, const ConstTensorView& x, const ConstTensorView& dy,
                                    const TensorView& dweights, const DepthwiseOptions& options = {},
                                    Scaling scaling = accumulate());

// Pooling

enum class PoolMode { max, average, sum };

/// Which of equal maxima wins, in row order.
enum class Ties { first, last };

struct PoolOptions {
  PoolMode mode = PoolMode::max;
  Extents kernel{2};
  Extents stride{};  ///< empty for the kernel
  Extents dilation{1};
  Padding padding{};
  bool ceil_mode = false;      ///< keeps a last window that overhangs the padding, unless it starts there
  bool count_padding = false;  ///< in an average
  Ties ties = Ties::first;
  bool propagate_nan = false;  ///< otherwise a maximum takes NaN for minus infinity
};

/// Of `y` and of the winners.
TensorShape pool_shape(const TensorShape& x, const PoolOptions& options = {});

/// `winners` is for max pooling. It is int32, and gets each maximum's cell, counted in row order within its sample.
void pool(Context& context, const ConstTensorView& x, const TensorView& y, const std::optional<TensorView>& winners,
          const PoolOptions& options = {}, Scaling scaling = {});
/// Max pooling needs the `winners`.
void pool_gradient(Context& context, const ConstTensorView& dy, const std::optional<ConstTensorView>& winners,
                   const TensorView& dx, const PoolOptions& options = {}, Scaling scaling = {});

// Local response normalisation across features. `y` has the shape of `x`.

struct LrnOptions {
  std::int64_t size = 5;
  double alpha = 1e-4;
  double beta = 0.75;
  double k = 1;
};

void lrn(Context& context, const ConstTensorView& x, const TensorView& y, const LrnOptions& options = {},
         Scaling scaling = {});
void lrn_gradient(Context& context, const ConstTensorView& x, const ConstTensorView& dy, const TensorView& dx,
                  const LrnOptions& options = {}, Scaling scaling = {});

// Lp pooling across features

struct LpPoolOptions {
  double power = 2;
  std::int64_t width = 2;
  std::int64_t stride = 1;
};

TensorShape lp_pool_shape(const TensorShape& x, const LpPoolOptions& options = {});

void lp_pool(Context& context, const ConstTensorView& x, const TensorView& y, const LpPoolOptions& options = {},
             Scaling scaling = {});
void lp_pool_gradient(Context& context, const ConstTensorView& x, const ConstTensorView& dy, const TensorView& dx,
                      const LpPoolOptions& options = {}, Scaling scaling = {});

// Batch normalisation. `y` has the shape of `x`. Parameters and statistics are float64 for float64 data, and float32
// for any other.

struct BatchNormOptions {
  double epsilon = 1e-5;
  double momentum = 0.1;  ///< the batch's share in the running statistics
};

struct RunningStatistics {
  TensorView mean;
  TensorView variance;
};

struct BatchNormGradients {
  TensorView dscale;
  TensorView dshift;
  Scaling scaling = accumulate();
};

/// Inference, with the given statistics.
void batch_norm(Context& context, const ConstTensorView& x, const ConstTensorView& scale, const ConstTensorView& shift,
                const ConstTensorView& mean, const ConstTensorView& variance, const TensorView& y,
                const BatchNormOptions& options = {}, Scaling scaling = {});
void batch_norm_gradient(Context& context, const ConstTensorView& x, const ConstTensorView& dy,
                         const ConstTensorView& scale, const ConstTensorView& mean, const ConstTensorView& variance,
                         const TensorView& dx, const std::optional<BatchNormGradients>& parameters,
                         const BatchNormOptions& options = {}, Scaling scaling = {});

/// Training, with the batch's own statistics. It moves the `running` ones towards them.
void batch_norm_training(Context& context, const ConstTensorView& x, const ConstTensorView& scale,
                         const ConstTensorView& shift, const std::optional<RunningStatistics>& running,
                         const TensorView& y, const BatchNormOptions& options = {}, Scaling scaling = {});
void batch_norm_training_gradient(Context& context, const ConstTensorView& x, const ConstTensorView& dy,
                                  const ConstTensorView& scale, const TensorView& dx,
                                  const std::optional<BatchNormGradients>& parameters,
                                  const BatchNormOptions& options = {}, Scaling scaling = {});

// Layout change

/// The same tensor in the other format.
TensorShape change_layout_shape(const TensorShape& x);

/// Copies between any two formats. To leave a halo out on either side, pass that view's crop().
void change_layout(Context& context, const ConstTensorView& x, const TensorView& y, Scaling scaling = {});

}  // namespace gsyn::ops
