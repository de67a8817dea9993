#include "compute/ops/feature_windows.hpp"

#include <fmt/core.h>

#include "interfaces/api/call.hpp"

namespace gsyn::ops {
namespace {

using api::Arguments;
using api::Call;
using api::Form;

Form form_of(const Arguments& check, const TensorShape& x) {
  const Form form = check.form("x", x);
  check.integer("the features of x", form.extent.f, 1, most_windowed_features);
  return form;
}

Lrn op_of(const Arguments& check, const LrnOptions& options, const Form& /*x*/, ElementType type) {
  const double least_k =
      type == ElementType::float64 ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
  return {check.integer("size", options.size, 1, most_windowed_features), check.number("alpha", options.alpha, type, 0),
          check.number("beta", options.beta, type, 0), check.number("k", options.k, type, least_k)};
}

LpPool op_of(const Arguments& check, const LpPoolOptions& options, const Form& x, ElementType type) {
  if (options.width < 1 || options.width > x.extent.f)
    check.fail("width", std::to_string(options.width), fmt::format("1 to {}, the features of x", x.extent.f));
  return {check.number("power", options.power, type, 1), options.width,
          check.integer("stride", options.stride, 1, most_windowed_features)};
}

Form result_of(const Lrn& /*op*/, const Form& x) { return x; }
Form result_of(const LpPool& op, const Form& x) {
  return x.with(x.extent.space(), op.window().outputs_within(x.extent.f));
}

template <class Options>
void forward(Call call, const ConstTensorView& x, const TensorView& y, const Options& options, Scaling scaling) {
  const Form form = form_of(call, x.shape);
  const ElementType type = call.type("x", x.type);
  const auto op = op_of(call, options, form, type);
  const View<const void> in = call.input("x", x, form, type);
  call.run(op, {in}, {call.output("y", y, result_of(op, form), type)}, call.blend(scaling, type));
}

template <class Backward, class Options>
void backward(Call call, const ConstTensorView& x, const ConstTensorView& dy, const TensorView& dx,
              const Options& options, Scaling scaling) {
  const Form form = form_of(call, x.shape);
  const ElementType type = call.type("x", x.type);
  const auto op = op_of(call, options, form, type);
  const std::vector inputs{call.input("dy", dy, result_of(op, form), type), call.input("x", x, form, type)};
  call.run(Backward{op}, inputs, {call.output("dx", dx, form, type)}, call.blend(scaling, type));
}

}  // namespace

void lrn(Context& context, const ConstTensorView& x, const TensorView& y, const LrnOptions& options, Scaling scaling) {
  forward({context, "lrn"}, x, y, options, scaling);
}

void lrn_gradient(Context& context, const ConstTensorView& x, const ConstTensorView& dy, const TensorView& dx,
                  const LrnOptions& options, Scaling scaling) {
  backward<LrnBackward>({context, "lrn_gradient"}, x, dy, dx, options, scaling);
}

TensorShape lp_pool_shape(const TensorShape& x, const LpPoolOptions& options) {
  const Arguments check("lp_pool_shape");
  const Form form = form_of(check, x);
  return result_of(op_of(check, options, form, ElementType::float64), form).shape();
}

void lp_pool(Context& context, const ConstTensorView& x, const TensorView& y, const LpPoolOptions& options,
             Scaling scaling) {
  forward({context, "lp_pool"}, x, y, options, scaling);
}

void lp_pool_gradient(Context& context, const ConstTensorView& x, const ConstTensorView& dy, const TensorView& dx,
                      const LpPoolOptions& options, Scaling scaling) {
  backward<LpPoolBackward>({context, "lp_pool_gradient"}, x, dy, dx, options, scaling);
}

}  // namespace gsyn::ops
