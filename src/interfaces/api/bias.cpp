#include "compute/ops/bias.hpp"

#include "interfaces/api/call.hpp"

namespace gsyn::ops {

using api::Call;
using api::Form;

TensorShape feature_shape(const TensorShape& x) { return {{api::Arguments("feature_shape").form("x", x).extent.f}}; }

void add_bias(Context& context, const ConstTensorView& bias, const TensorView& y, Scaling scaling) {
  Call call(context, "add_bias");
  const Form form = call.form("y", y.shape);
  const ElementType type = call.type("y", y.type);
  const View<const void> in = call.input("bias", bias, Form::per_feature(form.extent.f), type);
  call.run(AddBias{}, {in}, {call.output("y", y, form, type)}, call.blend(scaling, type));
}

void bias_gradient(Context& context, const ConstTensorView& dy, const TensorView& dbias, Scaling scaling) {
  Call call(context, "bias_gradient");
  const Form form = call.form("dy", dy.shape);
  const ElementType type = call.type("dy", dy.type);
  const View<const void> in = call.input("dy", dy, form, type);
  call.run(BiasGradient{}, {in}, {call.output("dbias", dbias, Form::per_feature(form.extent.f), type)},
           call.blend(scaling, type));
}

}  // namespace gsyn::ops
