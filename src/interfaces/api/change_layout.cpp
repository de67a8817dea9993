#include "compute/ops/movement.hpp"
#include "interfaces/api/call.hpp"

namespace gsyn::ops {

TensorShape change_layout_shape(const TensorShape& x) {
  return api::Arguments("change_layout_shape")
      .form("x", x)
      .in(x.format == Format::nhwc ? Format::nchw : Format::nhwc)
      .shape();
}

void change_layout(Context& context, const ConstTensorView& x, const TensorView& y, Scaling scaling) {
  api::Call call(context, "change_layout");
  const api::Form form = call.form("x", x.shape);
  call.type("x", x.type, {ElementType::int8, ElementType::int32});
  const View<const void> in = call.input("x", x, form, x.type);
  call.run(ChangeLayout{}, {in}, {call.output("y", y, form, x.type)}, call.blend(scaling, x.type));
}

}  // namespace gsyn::ops
