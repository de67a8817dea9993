#pragma once

// Every op with weights, seen as one matrix product: a row for each output cell, a column for each of its features,
// and a row's inputs in short contiguous segments. The tensor-core and event kernels know only this form.

#include <optional>

#include "compute/ops/storage.hpp"
#include "compute/ops/window.hpp"

namespace gsyn {

class AnyOp;

/// Neighbouring inputs of a row, few enough that their spikes fit into a word.
struct alignas(8) Segment {
  static constexpr int longest = 32;

  int offset = 0;          ///< from the row's first input
  std::uint32_t mask = 0;  ///< as many low bits as it has inputs

  GSYN_HOST_DEVICE static std::uint32_t mask_of(Index length) { return length >= longest ? ~0U : (1U << length) - 1; }
};

/// From the rows and columns of a strided transpose to the cells and features of its output.
struct Phases {
  int columns = 1;  ///< of one group in one cell
  std::array<int, spatial_axes> counts{1, 1, 1};
  std::array<int, spatial_axes> strides{1, 1, 1};
  std::array<int, spatial_axes> shifts{};

  /// Replaces a row's place with the cell of its `phase`. Returns whether there is such a cell within `extent`.
  template <class Number>
  GSYN_HOST_DEVICE bool find_cell(int phase, const Dims& extent, Number& z, Number& y, Number& x) const {
    const auto along = [&](int axis, Number& place, Index length) {
      place = place * strides[axis] + phase % counts[axis] - shifts[axis];
      phase /= counts[axis];
      return place >= 0 && place < length;
    };
    return along(2, x, extent.x) && along(1, y, extent.y) && along(0, z, extent.z) && phase == 0;
  }
};

struct ImplicitGemm {
  enum class Kind { forward, dense_transpose, conv_transpose };

  Kind kind = Kind::forward;
  Dims rows;  ///< its `f` is the columns of one group
  Dims taps;  ///< of one row; its `f` is the input features of one group
  Index groups = 1;
  Index merged = 1;  ///< so many of the op's groups make one, with weights of zero between them

  /// What the rows read, with its offset left out. It is the op's input or, where a window overhangs that, a copy.
  Layout source;
  bool padded = false;
  Spatial shift{};   ///< where the input starts in the copy
  Index origin = 0;  ///< the first input of the first row
  Dims row_stride;
  Dims tap_stride;
  Index run_length = 1;  ///< of the contiguous stretches of a row's inputs

  /// A strided transpose makes `phases` output cells of each row, as further columns.
  Window transposed;
  Spatial phases{1, 1, 1};
  bool flattens_output = false;

  /// Gives nothing for an op without weights, or one too large for 32-bit indices within a row. It merges narrow groups
  /// only for packed activity, which is finite, and which kernels for such groups would need unpacked.
  static std::optional<ImplicitGemm> of(const AnyOp& op, const Layout& in, const Layout& out,
                                        Storage storage = Storage::real);

  GSYN_HOST_DEVICE Index row_count() const { return rows.n * rows.cells(); }
  GSYN_HOST_DEVICE Index depth() const { return taps.per_sample(); }
  GSYN_HOST_DEVICE Index segments_per_run() const { return ceil_div(run_length, Segment::longest); }
  GSYN_HOST_DEVICE Index segment_count() const { return depth() / run_length * segments_per_run(); }

  /// `row.f` is the group.
  GSYN_HOST_DEVICE Index first_input(const Dims& row) const {
    return origin + row.n * row_stride.n + row.z * row_stride.z + row.y * row_stride.y + row.x * row_stride.x +
           row.f * row_stride.f;
  }

  /// The place of a segment's first input among a row's `depth()`.
  GSYN_HOST_DEVICE Index segment_start(Index i) const {
    return i / segments_per_run() * run_length + i % segments_per_run() * Segment::longest;
  }

  /// Segments past the last are empty.
  GSYN_HOST_DEVICE Segment segment(Index i) const {
    if (i >= segment_count()) return {};
    const Dims tap = unravel(segment_start(i), taps);
    const Index left = run_length - i % segments_per_run() * Segment::longest;
    return {static_cast<int>(tap.z * tap_stride.z + tap.y * tap_stride.y + tap.x * tap_stride.x + tap.f),
            Segment::mask_of(left)};
  }

  /// The weight of input `k` of a row, from the op's own weights. Columns past the last have zeros.
  GSYN_HOST_DEVICE float weight(const float* weights, Index group, Index column, Index k) const {
    const Index place = weight_place(group, column, k);
    return place < 0 ? 0 : weights[place];
  }

  /// From the weight of one feature of a tap to that of the next, where no groups are merged.
  GSYN_HOST_DEVICE Index feature_step() const {
    return kind == Kind::forward ? 1 : (kind == Kind::dense_transpose ? rows.f : transposed.taps() * cell_columns());
  }

  /// It is -1 for a zero.
  GSYN_HOST_DEVICE Index weight_place(Index group, Index column, Index k) const {
    if (column >= rows.f) return -1;
    if (kind == Kind::forward && merged == 1) return (group * rows.f + column) * depth() + k;
    if (kind == Kind::dense_transpose) return k * rows.f + column;
    const Dims tap = unravel(k, taps);
    const Dims phase = unravel(column, {1, phases[0], phases[1], phases[2], cell_columns()});
    const Index own_inputs = taps.f / merged;
    const Index own_columns = cell_columns() / merged;
    if (tap.f / own_inputs != phase.f / own_columns) return -1;
    if (kind == Kind::forward)
      return ((group * rows.f + column) * taps.cells() + k / taps.f) * own_inputs + tap.f % own_inputs;
    const Index z = forward_tap(transposed.z(), phase.z, taps.z - 1 - tap.z);
    const Index y = forward_tap(transposed.y(), phase.y, taps.y - 1 - tap.y);
    const Index x = forward_tap(transposed.x(), phase.x, taps.x - 1 - tap.x);
    if (z < 0 || y < 0 || x < 0) return -1;
    const Index cell = (z * transposed.y().kernel + y) * transposed.x().kernel + x;
    return ((group * taps.f + tap.f) * transposed.taps() + cell) * own_columns + phase.f % own_columns;
  }

  /// The columns of one group that belong to one output cell.
  GSYN_HOST_DEVICE Index cell_columns() const { return rows.f / (phases[0] * phases[1] * phases[2]); }

  /// Of the output.
  GSYN_HOST_DEVICE Index feature_of(Index group, Index column) const {
    return kind == Kind::conv_transpose ? group * cell_columns() + column % cell_columns() : group * rows.f + column;
  }

  /// The row of an output element, with the column in `f`. Each group's columns start a multiple of `pitch` apart.
  GSYN_HOST_DEVICE Dims locate(Dims at, const Dims& extent, Index pitch) const {
    if (flattens_output) return {at.n, 0, 0, 0, ((at.z * extent.y + at.y) * extent.x + at.x) * extent.f + at.f};
    Index phase = 0;
    const auto split = [&phase](Index& cell, const WindowAxis& axis, Index count) {
      if (axis.stride == 1) return;
      phase = phase * count + (cell + axis.padding) % axis.stride;
      cell = (cell + axis.padding) / axis.stride - axis.padding / axis.stride;
    };
    split(at.z, transposed.z(), phases[0]);
    split(at.y, transposed.y(), phases[1]);
    split(at.x, transposed.x(), phases[2]);
    at.f = phase * cell_columns() + (groups == 1 ? at.f : at.f / cell_columns() * pitch + at.f % cell_columns());
    return at;
  }

  /// The inverse of `locate`, for a strided transpose.
  std::optional<Phases> phases_of_cells() const;

  /// For a transpose: the forward window over its input that gives every phase of the stride at once.
  Window untransposed() const;

  /// `out` as rows of contiguous columns, where it can be written without `locate`.
  std::optional<Layout> in_place(const Layout& out) const;

 private:
  GSYN_HOST_DEVICE static Index forward_tap(const WindowAxis& axis, Index phase, Index back) {
    if (axis.stride == 1) return back;
    const Index reach = phase + back * axis.stride;
    return reach % axis.dilation == 0 && reach < axis.width() ? reach / axis.dilation : -1;
  }
};

/// Whether a delivery works by events, by dense arithmetic, or by whichever its input's spike count favours.
enum class Method { dense, events, adaptive };

/// A route of gsyn's own kernels for the ops with weights.
struct GemmRoute {
  const char* name;
  Method method;
};

inline constexpr Index fewest_group_columns = 16;

/// Whether the groups are too narrow to fill a tile of columns, so that a library does better.
inline bool has_narrow_groups(const ImplicitGemm& gemm) {
  return gemm.groups > 1 && gemm.merged == 1 && gemm.rows.f < fewest_group_columns;
}

}  // namespace gsyn
