#include "compute/ops/window_cut.hpp"

#include "compute/ops/learning.hpp"
#include "compute/ops/plugin_op.hpp"
#include "compute/ops/pool.hpp"

namespace gsyn {

std::optional<Sliding> Sliding::of(const AnyOp& op) {
  if (op.is<Conv>()) return Sliding{op.as<Conv>().window};
  if (op.is<ConvTranspose>()) return Sliding{op.as<ConvTranspose>().forward.window, true};
  if (op.is<Local>()) return Sliding{op.as<Local>().geometry.window};
  if (op.is<Pool>()) return Sliding{op.as<Pool>().window};
  if (op.is<PluginOp>() && op.as<PluginOp>().window) return Sliding{*op.as<PluginOp>().window};
  return std::nullopt;
}

std::optional<Sliding::Cut> Sliding::cut(int axis, Range outputs, Index inputs) const {
  const WindowAxis& along = window.axes[axis];
  Cut found;
  if (transposed) {
    const Index start = outputs.begin + along.padding;
    const Index first =
        std::min(ceil_div(std::max<Index>(start - along.width() + 1, 0), along.stride), start / along.stride);
    found = {{first, std::min((outputs.end - 1 + along.padding) / along.stride + 1, inputs)},
             start - first * along.stride};
  } else {
    const Index start = along.cell(outputs.begin, 0);
    found = {{std::max<Index>(start, 0), std::min(start + along.span(outputs.size()), inputs)},
             std::max<Index>(-start, 0)};
  }
  return found.inputs.size() > 0 ? std::optional(found) : std::nullopt;
}

AnyOp with_padding(const AnyOp& op, const Spatial& padding) {
  AnyOp changed = op;
  const auto change = [&]<class Op>(Window& (*window_in)(Op&)) {
    if (!op.is<Op>()) return;
    Op copy = op.as<Op>();
    for (int axis = 0; axis < spatial_axes; ++axis) window_in(copy).axes[axis].padding = padding[axis];
    changed = copy;
  };
  change(+[](Conv& own) -> Window& { return own.window; });
  change(+[](ConvTranspose& own) -> Window& { return own.forward.window; });
  change(+[](Local& own) -> Window& { return own.geometry.window; });
  change(+[](LocalTranspose& own) -> Window& { return own.geometry.window; });
  change(+[](Pool& own) -> Window& { return own.window; });
  change(+[](PoolWinners& own) -> Window& { return own.pooling.window; });
  change(+[](PoolTranspose& own) -> Window& { return own.forward.window; });
  change(+[](Correlate& own) -> Window& { return own.pairing.conv.window; });
  return changed;
}

}  // namespace gsyn
