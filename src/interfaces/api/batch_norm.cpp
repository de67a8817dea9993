#include "compute/ops/batch_norm.hpp"

#include "interfaces/api/call.hpp"

namespace gsyn::ops {
namespace {

using api::Form;

// A call whose tensors have the shape of x, or a value for each of its features.
class NormCall : public api::Call {
 public:
  NormCall(Context& context, std::string_view function, const ConstTensorView& x, const BatchNormOptions& options,
           bool training)
      : Call(context, function), form_(form("x", x.shape)), type_(type("x", x.type)), x_(input("x", x, form_, type_)) {
    op_ = {number("epsilon", options.epsilon, type_, 0), training, {number("momentum", options.momentum, type_, 0, 1)}};
    if (training && form_.extent.count() == form_.extent.f)
      fail("x", "shape " + shape_text(form_), "more than one value for each feature to take statistics of");
  }

  View<const void> parameter(std::string_view argument, const ConstTensorView& view) {
    return input(argument, view, Form::per_feature(form_.extent.f), statistics_type(type_));
  }
  View<void> written_parameter(std::string_view argument, const TensorView& view) {
    return output(argument, view, Form::per_feature(form_.extent.f), statistics_type(type_));
  }

  /// `parameters` are the scale, the shift, the mean and the variance.
  void forward(std::vector<View<const void>> parameters, const TensorView& y,
               const std::optional<RunningStatistics>& running, Scaling scaling) {
    parameters.insert(parameters.begin(), x_);
    std::vector outputs{output("y", y, form_, type_)};
    if (running)
      outputs.insert(outputs.end(), {written_parameter("running mean", running->mean),
                                     written_parameter("running variance", running->variance)});
    run(op_, parameters, outputs, blend(scaling, type_));
  }

  void backward(const ConstTensorView& dy, std::vector<View<const void>> parameters, const TensorView& dx,
                const std::optional<BatchNormGradients>& gradients, Scaling scaling) {
    parameters.insert(parameters.begin(), input("dy", dy, form_, type_));
    parameters.push_back(x_);
    std::vector outputs{output("dx", dx, form_, type_)};
    BatchNormBackward op{op_};
    if (gradients) {
      outputs.insert(outputs.end(),
                     {written_parameter("dscale", gradients->dscale), written_parameter("dshift", gradients->dshift)});
      op.parameter_blend = blend(gradients->scaling, type_);
    }
    run(op, parameters, outputs, blend(scaling, type_));
  }

 private:
  Form form_;
  ElementType type_;
  View<const void> x_;
  BatchNorm op_;
};

}  // namespace

void batch_norm(Context& context, const ConstTensorView& x, const ConstTensorView& scale, const ConstTensorView& shift,
                const ConstTensorView& mean, const ConstTensorView& variance, const TensorView& y,
                const BatchNormOptions& options, Scaling scaling) {
  NormCall call(context, "batch_norm", x, options, false);
  call.forward({call.parameter("scale", scale), call.parameter("shift", shift), call.parameter("mean", mean),
                call.parameter("variance", variance)},
               y, {}, scaling);
}

void batch_norm_gradient(Context& context, const ConstTensorView& x, const ConstTensorView& dy,
                         const ConstTensorView& scale, const ConstTensorView& mean, const ConstTensorView& variance,
                         const TensorView& dx, const std::optional<BatchNormGradients>& parameters,
                         const BatchNormOptions& options, Scaling scaling) {
  NormCall call(context, "batch_norm_gradient", x, options, false);
  call.backward(
      dy, {call.parameter("scale", scale), {}, call.parameter("mean", mean), call.parameter("variance", variance)}, dx,
      parameters, scaling);
}

void batch_norm_training(Context& context, const ConstTensorView& x, const ConstTensorView& scale,
                         const ConstTensorView& shift, const std::optional<RunningStatistics>& running,
                         const TensorView& y, const BatchNormOptions& options, Scaling scaling) {
  NormCall call(context, "batch_norm_training", x, options, true);
  call.forward({call.parameter("scale", scale), call.parameter("shift", shift), {}, {}}, y, running, scaling);
}

void batch_norm_training_gradient(Context& context, const ConstTensorView& x, const ConstTensorView& dy,
                                  const ConstTensorView& scale, const TensorView& dx,
                                  const std::optional<BatchNormGradients>& parameters, const BatchNormOptions& options,
                                  Scaling scaling) {
  NormCall call(context, "batch_norm_training_gradient", x, options, true);
  call.backward(dy, {call.parameter("scale", scale), {}, {}, {}}, dx, parameters, scaling);
}

}  // namespace gsyn::ops
