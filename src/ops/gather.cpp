#include "ops/gather.hpp"

#include <algorithm>
#include <limits>

#include "ops/linear.hpp"

namespace gsyn {
namespace {

constexpr Index largest_index = std::numeric_limits<int>::max() / 2;

Window whole_of(const Dims& extent) { return {{WindowAxis{extent.z}, {extent.y}, {extent.x}}}; }

// Turns a transpose into the forward window over its input that gives every phase of the stride at once.
Window untranspose(Gather& gather, const Dims& out) {
  Window window;
  Spatial rows{};
  Index columns = out.f / gather.groups;
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const WindowAxis& forward = gather.transposed.axes[axis];
    const Index cells = out.space()[axis] + forward.padding;
    const Index first_row = forward.padding / forward.stride;
    WindowAxis& along = window.axes[axis];
    along.dilation = forward.stride == 1 ? forward.dilation : 1;
    along.kernel = (forward.width() - 1) / (forward.stride * along.dilation) + 1;
    along.padding = along.width() - 1 - first_row;
    rows[axis] = ceil_div(cells, forward.stride) - first_row;
    gather.phases[axis] = std::min(forward.stride, cells);
    columns *= gather.phases[axis];
  }
  gather.rows = Dims::of(out.n, rows, columns);
  return window;
}

void place_source(Gather& gather, const Window& window, const Layout& in) {
  Spatial span{};
  gather.padded = in.stride.f != 1 && in.extent.f > 1;
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const WindowAxis& along = window.axes[axis];
    span[axis] = along.span(gather.rows.space()[axis]);
    gather.padded |= along.padding > 0 || span[axis] - along.padding > in.extent.space()[axis];
  }
  if (gather.padded) {
    gather.source = Layout::nhwc(Dims::of(in.extent.n, span, in.extent.f));
    gather.shift = window.padding();
  } else {
    gather.source = {in.extent, in.stride};
    gather.origin = gather.source.at({0, -window.z().padding, -window.y().padding, -window.x().padding, 0});
  }
  const Dims& stride = gather.source.stride;
  gather.row_stride = {stride.n, stride.z * window.z().stride, stride.y * window.y().stride,
                       stride.x * window.x().stride, gather.taps.f};
  gather.tap_stride = {0, stride.z * window.z().dilation, stride.y * window.y().dilation,
                       stride.x * window.x().dilation, 1};
  gather.run_length = gather.taps.f;
  for (const auto axis : {&Dims::x, &Dims::y, &Dims::z}) {
    if (gather.taps.*axis > 1 && gather.tap_stride.*axis != gather.run_length) break;
    gather.run_length *= gather.taps.*axis;
  }
}

}  // namespace

std::optional<Gather> Gather::of(const AnyOp& op, const Layout& in, const Layout& out) {
  Gather gather;
  Window window = whole_of(in.extent);
  if (op.is<Conv>()) {
    window = op.as<Conv>().window;
    gather.groups = op.as<Conv>().groups;
    gather.rows = Dims::of(out.extent.n, out.extent.space(), out.extent.f / gather.groups);
  } else if (op.is<ConvTranspose>()) {
    gather.kind = Kind::conv_transpose;
    gather.transposed = op.as<ConvTranspose>().forward.window;
    gather.groups = op.as<ConvTranspose>().forward.groups;
    window = untranspose(gather, out.extent);
  } else if (op.is<Dense>() || op.is<DenseTranspose>()) {
    gather.kind = op.is<Dense>() ? Kind::forward : Kind::dense_transpose;
    gather.rows = {out.extent.n, 1, 1, 1, out.extent.per_sample()};
    gather.flattens_output = true;
  } else {
    return std::nullopt;
  }
  gather.taps = Dims::of(1, window.kernel(), in.extent.f / gather.groups);
  place_source(gather, window, in);
  const Index reach = Layout{gather.taps, gather.tap_stride}.span();
  if (std::max(reach, gather.groups * gather.rows.f) > largest_index) return std::nullopt;
  return gather;
}

std::optional<Layout> Gather::in_place(const Layout& out) const {
  if (flattens_output && out.has_packed_samples())
    return Layout{rows, {out.stride.n, 0, 0, 0, 1}, out.offset, out.frame};
  const bool strided = std::ranges::any_of(transposed.axes, [](const WindowAxis& axis) { return axis.stride > 1; });
  if (flattens_output || strided || (out.stride.f != 1 && out.extent.f > 1)) return std::nullopt;
  return out;
}

}  // namespace gsyn
