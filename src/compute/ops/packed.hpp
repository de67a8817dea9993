#pragma once

// Spikes as bits, small counts of them as four bits, and the ops on those. A packed operand's layout counts elements,
// as any other. Bytes between cells may hold anything.

#include <algorithm>
#include <cmath>
#include <utility>

#include "compute/ops/kernel.hpp"
#include "compute/ops/pool.hpp"
#include "core/stores.hpp"

#ifdef __CUDA_ARCH__
#define GSYN_UNROLL _Pragma("unroll")
#else
#define GSYN_UNROLL
#endif

namespace gsyn {

/// What a stream's values can be: the multiples of `unit` up to `most` of them or, where that is 0, any number.
struct ValueType {
  static constexpr Index largest_count = 15;

  Index most = 0;
  double unit = 1;

  static ValueType spikes() { return {1, 1}; }
  /// Real where the count is too large, or the unit so far from 1 that its products could leave the range of floats.
  static ValueType counts(Index most, double unit) {
    return most <= largest_count && unit >= 0x1p-24 && unit <= 0x1p24 ? ValueType{most, unit} : ValueType{};
  }

  GSYN_HOST_DEVICE bool is_real() const { return most == 0; }
  GSYN_HOST_DEVICE Storage packing() const { return most == 1 ? Storage::bits : Storage::counts; }
  GSYN_HOST_DEVICE float value_of(Index count) const { return static_cast<float>(static_cast<double>(count) * unit); }
  GSYN_HOST_DEVICE unsigned count_of(float value) const {
    return most == 1 ? static_cast<unsigned>(value != 0) : static_cast<unsigned>(std::rint(value / unit));
  }
  /// Up to eight values.
  GSYN_HOST_DEVICE std::uint32_t pack(const float* values, Index count) const {
    std::uint32_t group = 0;
    for (Index i = 0; i < count; ++i) group |= count_of(values[i]) << (most == 1 ? i : 4 * i);
    return group;
  }
  bool operator==(const ValueType&) const = default;
};

GSYN_HOST_DEVICE constexpr Index element_bits(Storage storage) {
  return storage == Storage::bits ? 1 : (storage == Storage::counts ? 4 : 32);
}

/// The elements that the ops take together: a word of bits, or four words of counts.
inline constexpr Index packed_group = 32;

/// The geometry of one frame of a packed data store.
struct PackedStore {
  /// What starts on a whole byte or word. Kernels write no less than a byte.
  enum class Alignment { line_bytes, cell_bytes, cell_words };

  Layout interior;
  Index elements = 0;

  PackedStore(const Dims& extent, const Halo& halo, Alignment alignment) {
    const Dims whole = halo.around(extent);
    const Index cell = round_up(extent.f, alignment == Alignment::line_bytes   ? 1
                                          : alignment == Alignment::cell_bytes ? 8
                                                                               : packed_group);
    const Index lead = round_up(halo.before[2] * cell, 8);
    const Index line = round_up(lead + (extent.x + halo.after[2]) * cell, 8);
    const Dims stride{whole.z * whole.y * line, whole.y * line, line, cell, 1};
    interior = {extent, stride, halo.before[0] * stride.z + halo.before[1] * line + lead};
    elements = checked_count(std::array{whole.n, whole.z, whole.y, line});
  }
};

/// Makes each line of a layout whose cells have no gaps one cell.
inline Layout as_lines(Layout layout) {
  layout.extent.f *= std::exchange(layout.extent.x, 1);
  layout.stride.x = 0;
  return layout;
}
inline bool has_lines(const Layout& layout) { return layout.stride.x == layout.extent.f; }

/// The cells of `in` that the window of one output holds.
class WindowCells {
 public:
  WindowCells() = default;
  /// For a window of one cell.
  GSYN_HOST_DEVICE WindowCells(const Dims& out, const Layout& in) : first_(in.at(out)) {}
  GSYN_HOST_DEVICE WindowCells(const Window& window, const Dims& out, const Layout& in) {
    const Range zs = window.z().taps_inside(out.z, in.extent.z);
    const Range ys = window.y().taps_inside(out.y, in.extent.y);
    const Range xs = window.x().taps_inside(out.x, in.extent.x);
    first_ = in.at({out.n, window.z().cell(out.z, zs.begin), window.y().cell(out.y, ys.begin),
                    window.x().cell(out.x, xs.begin), out.f});
    counts_ = {static_cast<int>(zs.size()), static_cast<int>(ys.size()), static_cast<int>(xs.size())};
  }

  /// Calls visit(place of the output's first feature) for each, on this step. `Single` promises that there is just one.
  template <bool Single = false, class Visit>
  GSYN_HOST_DEVICE void each(const Window& window, const Layout& in, Index step, const Visit& visit) const {
    Index plane = first_ + step * in.frame;
    if (Single) visit(plane);
    for (int z = 0; z < (Single ? 0 : counts_[0]); ++z, plane += window.z().dilation * in.stride.z) {
      Index line = plane;
      for (int y = 0; y < counts_[1]; ++y, line += window.y().dilation * in.stride.y) {
        Index cell = line;
        for (int x = 0; x < counts_[2]; ++x, cell += window.x().dilation * in.stride.x) visit(cell);
      }
    }
  }

 private:
  Index first_ = 0;
  std::array<int, spatial_axes> counts_{};
};

/// A Pool from packed activity to floats. With a window of one cell, it unpacks.
struct PoolPacked {
  static constexpr std::string_view name = "pool_packed";

  Pool pool;
  ValueType type;

  static PoolPacked unpacking(const ValueType& type) { return {{{}, Pool::Mode::sum}, type}; }

  /// A copy can take whole lines, which keeps every lane busy when features are few.
  void join_lines(Layout& in, Layout& out) const {
    if (pool.window != Window{} || !has_lines(in) || !has_lines(out)) return;
    in = as_lines(in);
    out = as_lines(out);
  }

  /// The results of up to 8 features.
  template <int Width>
  GSYN_HOST_DEVICE std::array<float, Width> at(const View<const std::uint32_t>& in, const Dims& out) const {
    const PackedReader reader{in.buffer, type.packing()};
    const std::array<unsigned, Width> totals = totals_at<Width>(reader, in.layout, out);
    std::array<float, Width> values;
    if (pool.mode != Pool::Mode::average && type.unit == 1) {
      for (int i = 0; i < Width; ++i) values[i] = static_cast<float>(totals[i]);
      return values;
    }
    const double factor = type.unit / static_cast<double>(pool.divisor(out, in.extent()));
    for (int i = 0; i < Width; ++i) values[i] = static_cast<float>(totals[i] * factor);
    return values;
  }

 private:
  template <int Width>
  GSYN_HOST_DEVICE std::array<unsigned, Width> totals_at(const PackedReader& reader, const Layout& in,
                                                         const Dims& out) const {
    const bool takes_max = pool.mode == Pool::Mode::max;
    // Several cells add up within one word, as long as no count can carry into the next.
    const int together = type.most == 1 ? static_cast<int>(ValueType::largest_count) : 1;
    std::array<unsigned, Width> totals{};
    std::uint32_t counts = 0;
    int taken = 0;
    const auto empty = [&] {
      for (int i = 0; i < Width; ++i) totals[i] += counts >> 4 * i & 15U;
      counts = 0;
    };
    WindowCells(pool.window, out, in).each(pool.window, in, 0, [&](Index cell) {
      if (!takes_max && taken++ == together) {
        empty();
        taken = 1;
      }
      const std::uint32_t more = reader.counts(cell);
      counts = !takes_max ? counts + more : (type.most == 1 ? counts | more : PackedReader::maxima(counts, more));
    });
    empty();
    return totals;
  }
};

/// Input: floats of this type. Output: the same, packed.
struct PackValues {
  static constexpr std::string_view name = "pack_values";
  static constexpr bool takes_blocks = true;

  ValueType type;

  struct Body {
    ValueType type;
    View<const float> in;
    View<std::uint8_t> out;

    GSYN_HOST_DEVICE void operator()(Dims at) const {
      const Index step = at.n / in.extent().n;
      at = {at.n - step * in.extent().n, at.z, at.y, at.x, at.f * 8};
      const std::uint32_t word = type.pack(&in.at_step(step)[at], std::min<Index>(in.extent().f - at.f, 8));
      const Index width = element_bits(type.packing());
      std::uint8_t* bytes = out.buffer + out.layout.at_step(step).at(at) / 8 * width;
      for (Index i = 0; i < width; ++i) bytes[i] = static_cast<std::uint8_t>(word >> 8 * i);
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    Body body{type, io.input(0), io.output<std::uint8_t>(0)};
    if (has_lines(body.out.layout)) {
      body.in.layout = as_lines(body.in.layout);
      body.out.layout = as_lines(body.out.layout);
    }
    const Dims& extent = body.in.extent();
    device.each(Dims::of(io.steps * extent.n, extent.space(), ceil_div(extent.f, 8)), body);
  }
};

}  // namespace gsyn
