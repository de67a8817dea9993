#include <fmt/core.h>

#include "compute/ops/bias.hpp"
#include "compute/ops/linear.hpp"
#include "interfaces/api/call.hpp"
#include "interfaces/api/windows.hpp"

namespace gsyn::ops {
namespace {

using api::Arguments;
using api::Call;
using api::Form;

struct Named {
  std::string_view name;
  const TensorShape& shape;
};

struct ConvGeometry {
  Conv op;
  Form wide;
  Form weights;
  Form narrow;
};

Index groups_of(const Arguments& check, const ConvOptions& options, const ConvGeometry& g,
                std::string_view /*weights*/) {
  const Index groups = options.groups;
  if (groups < 1 || g.wide.extent.f % groups != 0 || g.weights.extent.n % groups != 0) {
    check.fail("groups", std::to_string(groups),
               fmt::format("a divisor of both {} input and {} output features", g.wide.extent.f, g.weights.extent.n));
  }
  return groups;
}

Index groups_of(const Arguments& check, const DepthwiseOptions& options, const ConvGeometry& g,
                std::string_view weights) {
  const Index features = g.wide.extent.f;
  const Index multiplier =
      check.integer("multiplier", options.multiplier, 1, std::numeric_limits<Index>::max() / features);
  Form expected = g.weights.with(g.weights.extent.space(), 1);
  expected.extent.n = features * multiplier;
  check.require_form(weights, g.weights, expected);
  return features;
}

template <class Options>
ConvGeometry geometry_of(const Arguments& check, const Named& wide, const Named& weights, const Options& options) {
  // The output features take the place of the batch.
  ConvGeometry g{{},
                 spatial_form(check, wide.name, wide.shape),
                 check.form(weights.name, {weights.shape.extents, weights.shape.format}),
                 {}};
  if (g.weights.rank != g.wide.rank || !weights.shape.batched) {
    check.fail(weights.name, "shape " + shape_text(check.form(weights.name, weights.shape)),
               fmt::format("{} axes for the {} spatial axes of {}, with the output features as the batch",
                           g.wide.rank + 2, g.wide.rank, wide.name));
  }
  const Spatial kernel = g.weights.extent.space();
  g.op.groups = groups_of(check, options, g, weights.name);
  check.require_form(weights.name, g.weights, g.weights.with(kernel, g.wide.extent.f / g.op.groups));
  const api::LaidWindow laid =
      lay_window(check, wide.name, g.wide, {kernel, options.stride, options.dilation, options.padding});
  g.op.window = laid.window;
  g.narrow = g.wide.with(laid.outputs, g.weights.extent.n);
  return g;
}

template <class Options>
void forward(Call call, const ConstTensorView& x, const ConstTensorView& weights,
             const std::optional<ConstTensorView>& bias, const TensorView& y, const Options& options, Scaling scaling) {
  const ConvGeometry g = geometry_of(call, {"x", x.shape}, {"weights", weights.shape}, options);
  const ElementType type = call.type("x", x.type, {ElementType::int8});
  const ElementType sums = type == ElementType::int8 ? ElementType::int32 : type;
  const std::vector inputs{call.input("x", x, g.wide, type), call.input("weights", weights, g.weights, type)};
  const View<void> out = call.output("y", y, g.narrow, sums);
  const Blend blend = call.blend(scaling, type);
  if (!bias) return call.run(g.op, inputs, {out}, blend);
  call.add(g.op, inputs, {out}, blend);
  call.run(AddBias{}, {call.input("bias", *bias, Form::per_feature(g.narrow.extent.f), sums)}, {out}, {blend.alpha, 1});
}

template <class Options>
void input_gradient(Call call, const ConstTensorView& dy, const ConstTensorView& weights, const TensorView& dx,
                    const Options& options, Scaling scaling) {
  const ConvGeometry g = geometry_of(call, {"dx", dx.shape}, {"weights", weights.shape}, options);
  const ElementType type = call.type("dy", dy.type);
  const std::vector inputs{call.input("dy", dy, g.narrow, type), call.input("weights", weights, g.weights, type)};
  call.run(ConvTranspose{g.op}, inputs, {call.output("dx", dx, g.wide, type)}, call.blend(scaling, type));
}

template <class Options>
void weight_gradient(Call call, const ConstTensorView& x, const ConstTensorView& dy, const TensorView& dweights,
                     const Options& options, Scaling scaling) {
  const ConvGeometry g = geometry_of(call, {"x", x.shape}, {"dweights", dweights.shape}, options);
  const ElementType type = call.type("x", x.type);
  const std::vector inputs{call.input("x", x, g.wide, type), call.input("dy", dy, g.narrow, type)};
  call.run(ConvWeightGradient{g.op}, inputs, {call.output("dweights", dweights, g.weights, type)},
           call.blend(scaling, type));
}

}  // namespace

TensorShape conv_shape(const TensorShape& x, const TensorShape& weights, const ConvOptions& options) {
  return geometry_of(Arguments("conv_shape"), {"x", x}, {"weights", weights}, options).narrow.shape();
}

void conv(Context& context, const ConstTensorView& x, const ConstTensorView& weights,
          const std::optional<ConstTensorView>& bias, const TensorView& y, const ConvOptions& options,
          Scaling scaling) {
  forward({context, "conv"}, x, weights, bias, y, options, scaling);
}

void conv_input_gradient(Context& context, const ConstTensorView& dy, const ConstTensorView& weights,
                         const TensorView& dx, const ConvOptions& options, Scaling scaling) {
  input_gradient({context, "conv_input_gradient"}, dy, weights, dx, options, scaling);
}

void conv_weight_gradient(Context& context, const ConstTensorView& x, const ConstTensorView& dy,
                          const TensorView& dweights, const ConvOptions& options, Scaling scaling) {
  weight_gradient({context, "conv_weight_gradient"}, x, dy, dweights, options, scaling);
}

TensorShape depthwise_conv_shape(const TensorShape& x, const TensorShape& weights, const DepthwiseOptions& options) {
  return geometry_of(Arguments("depthwise_conv_shape"), {"x", x}, {"weights", weights}, options).narrow.shape();
}

void depthwise_conv(Context& context, const ConstTensorView& x, const ConstTensorView& weights,
                    const std::optional<ConstTensorView>& bias, const TensorView& y, const DepthwiseOptions& options,
                    Scaling scaling) {
  forward({context, "depthwise_conv"}, x, weights, bias, y, options, scaling);
}

void depthwise_conv_input_gradient(Context& context, const ConstTensorView& dy, const ConstTensorView& weights,
                                   const TensorView& dx, const DepthwiseOptions& options, Scaling scaling) {
  input_gradient({context, "depthwise_conv_input_gradient"}, dy, weights, dx, options, scaling);
}

void depthwise_conv_weight_gradient(Context& context, const ConstTensorView& x, const ConstTensorView& dy,
                                    const TensorView& dweights, const DepthwiseOptions& options, Scaling scaling) {
  weight_gradient({context, "depthwise_conv_weight_gradient"}, x, dy, dweights, options, scaling);
}

}  // namespace gsyn::ops
