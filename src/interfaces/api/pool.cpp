#include "compute/ops/pool.hpp"

#include <fmt/core.h>

#include "core/shape.hpp"
#include "interfaces/api/call.hpp"
#include "interfaces/api/windows.hpp"

namespace gsyn::ops {
namespace {

using api::Arguments;
using api::Call;
using api::Form;

struct PoolGeometry {
  Pool op;
  Form wide;
  Form narrow;
};

PoolGeometry geometry_of(const Arguments& check, std::string_view argument, const TensorShape& shape,
                         const PoolOptions& options) {
  const Form wide = spatial_form(check, argument, shape);
  const Spatial kernel = check.per_axis("kernel", options.kernel, wide, 1, WindowAxis::longest_kernel);
  check.integer("mode", static_cast<Index>(options.mode), 0, static_cast<Index>(PoolMode::sum));
  const Extents& stride = options.stride.empty() ? options.kernel : options.stride;
  const api::LaidWindow laid =
      lay_window(check, argument, wide, {kernel, stride, options.dilation, options.padding, options.ceil_mode});
  check.integer("the kernel's taps", laid.window.taps(), 1, std::numeric_limits<Winner>::max());
  for (int axis = 0; axis < spatial_axes; ++axis) {
    if (const Index empty = laid.window.axes[axis].first_empty(laid.outputs[axis], wide.extent.space()[axis]);
        empty >= 0) {
      check.fail("padding", fmt::format("window {} along the {} wholly beyond the edge", empty, axis_names[axis]),
                 fmt::format("each window to hold a cell of {}", argument));
    }
  }
  Pool op{laid.window};
  if (options.mode == PoolMode::max) {
    op.last_tie_wins = options.ties == Ties::last;
    op.propagates_nan = options.propagate_nan;
  } else {
    op.mode = options.mode == PoolMode::sum ? Pool::Mode::sum : Pool::Mode::average;
    op.counts_padding = options.mode == PoolMode::average && options.count_padding;
    op.padding_after = laid.padding_after;
  }
  return {op, wide, wide.with(laid.outputs, wide.extent.f)};
}

ElementType type_of(const Call& call, std::string_view argument, ElementType found, const PoolOptions& options) {
  if (options.mode == PoolMode::average) return call.type(argument, found);
  return call.type(argument, found, {ElementType::int8, ElementType::int32});
}

void check_can_have_winners(const Call& call, const PoolGeometry& g) {
  if (g.op.mode != Pool::Mode::max) call.fail("winners", "a tensor", "none, since only max pooling has winners");
  call.integer("the cells of a sample with winners", g.wide.extent.cells(), 1, std::numeric_limits<Winner>::max());
}

}  // namespace

TensorShape pool_shape(const TensorShape& x, const PoolOptions& options) {
  return geometry_of(Arguments("pool_shape"), "x", x, options).narrow.shape();
}

void pool(Context& context, const ConstTensorView& x, const TensorView& y, const std::optional<TensorView>& winners,
          const PoolOptions& options, Scaling scaling) {
  Call call(context, "pool");
  const PoolGeometry g = geometry_of(call, "x", x.shape, options);
  const ElementType type = type_of(call, "x", x.type, options);
  const View<const void> in = call.input("x", x, g.wide, type);
  std::vector outputs{call.output("y", y, g.narrow, type)};
  if (winners) {
    check_can_have_winners(call, g);
    outputs.push_back(call.output("winners", *winners, g.narrow, ElementType::int32));
  }
  call.run(g.op, {in}, outputs, call.blend(scaling, type));
}

void pool_gradient(Context& context, const ConstTensorView& dy, const std::optional<ConstTensorView>& winners,
                   const TensorView& dx, const PoolOptions& options, Scaling scaling) {
  Call call(context, "pool_gradient");
  const PoolGeometry g = geometry_of(call, "dx", dx.shape, options);
  const ElementType type = type_of(call, "dy", dy.type, options);
  std::vector inputs{call.input("dy", dy, g.narrow, type)};
  if (winners) {
    check_can_have_winners(call, g);
    inputs.push_back(call.input("winners", *winners, g.narrow, ElementType::int32));
  } else if (g.op.mode == Pool::Mode::max) {
    call.fail("winners", "none", "those that max pooling gave");
  }
  call.run(PoolTranspose{g.op}, inputs, {call.output("dx", dx, g.wide, type)}, call.blend(scaling, type));
}

}  // namespace gsyn::ops
