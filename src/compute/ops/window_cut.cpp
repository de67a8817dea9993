#include "compute/ops/window_cut.hpp"

#include "compute/ops/traits.hpp"

namespace gsyn {

std::optional<Sliding> Sliding::of(const AnyOp& op) { return traits_of(op).sliding; }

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
  const OpTraits traits = traits_of(op);
  return traits.with_padding ? traits.with_padding(padding) : op;
}

}  // namespace gsyn
