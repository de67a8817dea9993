#include "compute/ops/implicit_gemm.hpp"

#include <algorithm>
#include <limits>

#include "compute/ops/linear.hpp"

namespace gsyn {
namespace {

constexpr Index largest_index = std::numeric_limits<int>::max() / 2;

Window whole_of(const Dims& extent) { return {{WindowAxis{extent.z}, {extent.y}, {extent.x}}}; }

void place_phases(ImplicitGemm& gemm, const Dims& out) {
  Spatial rows{};
  Index columns = out.f / gemm.groups;
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const WindowAxis& forward = gemm.transposed.axes[axis];
    const Index cells = out.space()[axis] + forward.padding;
    rows[axis] = ceil_div(cells, forward.stride) - forward.padding / forward.stride;
    gemm.phases[axis] = std::min(forward.stride, cells);
    columns *= gemm.phases[axis];
  }
  gemm.rows = Dims::of(out.n, rows, columns);
}

void place_source(ImplicitGemm& gemm, const Window& window, const Layout& in) {
  Spatial span{};
  gemm.padded = in.stride.f != 1 && in.extent.f > 1;
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const WindowAxis& along = window.axes[axis];
    span[axis] = along.span(gemm.rows.space()[axis]);
    gemm.padded |= along.padding > 0 || span[axis] - along.padding > in.extent.space()[axis];
  }
  if (gemm.padded) {
    gemm.source = Layout::nhwc(Dims::of(in.extent.n, span, in.extent.f));
    gemm.shift = window.padding();
  } else {
    gemm.source = {in.extent, in.stride};
    gemm.origin = gemm.source.at({0, -window.z().padding, -window.y().padding, -window.x().padding, 0});
  }
  const Dims& stride = gemm.source.stride;
  gemm.row_stride = {stride.n, stride.z * window.z().stride, stride.y * window.y().stride, stride.x * window.x().stride,
                     gemm.taps.f};
  gemm.tap_stride = {0, stride.z * window.z().dilation, stride.y * window.y().dilation, stride.x * window.x().dilation,
                     1};
  gemm.run_length = gemm.taps.f;
  for (const auto axis : {&Dims::x, &Dims::y, &Dims::z}) {
    if (gemm.taps.*axis > 1 && gemm.tap_stride.*axis != gemm.run_length) break;
    gemm.run_length *= gemm.taps.*axis;
  }
}

}  // namespace

std::optional<ImplicitGemm> ImplicitGemm::of(const AnyOp& op, const Layout& in, const Layout& out) {
  ImplicitGemm gemm;
  Window window = whole_of(in.extent);
  if (op.is<Conv>()) {
    window = op.as<Conv>().window;
    gemm.groups = op.as<Conv>().groups;
    gemm.rows = Dims::of(out.extent.n, out.extent.space(), out.extent.f / gemm.groups);
  } else if (op.is<ConvTranspose>()) {
    gemm.kind = Kind::conv_transpose;
    gemm.transposed = op.as<ConvTranspose>().forward.window;
    gemm.groups = op.as<ConvTranspose>().forward.groups;
    window = gemm.untransposed();
    place_phases(gemm, out.extent);
  } else if (op.is<Dense>() || op.is<DenseTranspose>()) {
    gemm.kind = op.is<Dense>() ? Kind::forward : Kind::dense_transpose;
    gemm.rows = {out.extent.n, 1, 1, 1, out.extent.per_sample()};
    gemm.flattens_output = true;
  } else {
    return std::nullopt;
  }
  gemm.taps = Dims::of(1, window.kernel(), in.extent.f / gemm.groups);
  place_source(gemm, window, in);
  const Index reach = Layout{gemm.taps, gemm.tap_stride}.span();
  if (std::max(reach, gemm.groups * gemm.rows.f) > largest_index) return std::nullopt;
  return gemm;
}

Window ImplicitGemm::untransposed() const {
  Window window;
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const WindowAxis& forward = transposed.axes[axis];
    WindowAxis& along = window.axes[axis];
    along.dilation = forward.stride == 1 ? forward.dilation : 1;
    along.kernel = (forward.width() - 1) / (forward.stride * along.dilation) + 1;
    along.padding = along.width() - 1 - forward.padding / forward.stride;
  }
  return window;
}

std::optional<Layout> ImplicitGemm::in_place(const Layout& out) const {
  if (flattens_output && out.has_packed_samples())
    return Layout{rows, {out.stride.n, 0, 0, 0, 1}, out.offset, out.frame};
  const bool strided = std::ranges::any_of(transposed.axes, [](const WindowAxis& axis) { return axis.stride > 1; });
  if (flattens_output || strided || (out.stride.f != 1 && out.extent.f > 1)) return std::nullopt;
  return out;
}

}  // namespace gsyn
