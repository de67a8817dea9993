#include "compute/ops/implicit_gemm.hpp"

#include <algorithm>
#include <limits>

#include "compute/ops/linear.hpp"
#include "compute/ops/packed.hpp"

namespace gsyn {
namespace {

constexpr Index largest_index = std::numeric_limits<int>::max() / 2;

Window whole_of(const Dims& extent) { return {{WindowAxis{extent.z}, {extent.y}, {extent.x}}}; }

// Returns how many groups are best taken as one, or 1 where too many of the products would then be zeros.
Index groups_to_merge(Index groups, Index inputs, Index columns, Storage storage) {
  constexpr Index tile = Segment::longest;
  if (!is_packed(storage) || (columns >= tile && (storage == Storage::bits || inputs % packed_group == 0))) return 1;
  const auto cost = [&](Index count) {
    // A tile's neurons cost about as much as half a segment for each tap.
    return groups / count * round_up(count * columns, tile) * (round_up(count * inputs, tile / 2) + tile / 2);
  };
  Index best = 0;
  for (Index count = 1; count <= std::min(groups, 4 * tile); ++count) {
    const bool is_aligned =
        count * columns % 8 == 0 && (storage == Storage::bits || count * inputs % packed_group == 0);
    if (groups % count == 0 && (is_aligned || count == groups) && (best == 0 || cost(count) < cost(best))) best = count;
  }
  constexpr Index most_waste = 4;
  return best > 0 && cost(best) <= most_waste * tile * groups * std::max(inputs, columns) ? best : 1;
}

void place_groups(ImplicitGemm& gemm, Index groups, const Dims& in, const Dims& out, Storage storage) {
  if (groups > 1) gemm.merged = groups_to_merge(groups, in.f / groups, out.f / groups, storage);
  gemm.groups = groups / gemm.merged;
}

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

std::optional<ImplicitGemm> ImplicitGemm::of(const AnyOp& op, const Layout& in, const Layout& out, Storage storage) {
  ImplicitGemm gemm;
  Window window = whole_of(in.extent);
  if (op.is<Conv>()) {
    window = op.as<Conv>().window;
    place_groups(gemm, op.as<Conv>().groups, in.extent, out.extent, storage);
    gemm.rows = Dims::of(out.extent.n, out.extent.space(), out.extent.f / gemm.groups);
  } else if (op.is<ConvTranspose>()) {
    gemm.kind = Kind::conv_transpose;
    gemm.transposed = op.as<ConvTranspose>().forward.window;
    place_groups(gemm, op.as<ConvTranspose>().forward.groups, in.extent, out.extent, storage);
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

std::optional<Phases> ImplicitGemm::phases_of_cells() const {
  if (std::ranges::all_of(transposed.axes, [](const WindowAxis& axis) { return axis.stride == 1; }))
    return std::nullopt;
  Phases found{static_cast<int>(cell_columns())};
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const WindowAxis& along = transposed.axes[axis];
    found.counts[axis] = static_cast<int>(phases[axis]);
    found.strides[axis] = static_cast<int>(along.stride);
    found.shifts[axis] = static_cast<int>(along.padding % along.stride);
  }
  return found;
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
  if (flattens_output || phases_of_cells() || (out.stride.f != 1 && out.extent.f > 1)) return std::nullopt;
  return out;
}

}  // namespace gsyn
