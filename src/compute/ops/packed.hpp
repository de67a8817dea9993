#pragma once

// Spikes as bits, small counts of them as four bits, and the ops on those. A packed operand's layout counts elements,
// as any other. Bytes between cells may hold anything.

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "compute/ops/kernel.hpp"
#include "compute/ops/monitor.hpp"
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

/// The whole step of a layer that adds up, or takes the maxima of, windows of packed activity. Inputs: that of each
/// term. Outputs: the layer's packed activity, which must be able to hold the result, and its Monitor.
struct CountSpikes {
  static constexpr std::string_view name = "count_spikes";
  static constexpr std::size_t most_terms = 4;

  struct Term {
    Window window{};
    bool takes_max = false;
    Storage storage = Storage::bits;
  };

  std::vector<Term> terms;
  Storage storage = Storage::bits;

  /// Whether it pools nothing, as a skip connection's sum does.
  bool is_cellwise() const {
    return std::ranges::all_of(terms, [](const Term& term) { return term.window == Window{}; });
  }

  class Body;
};

class CountSpikes::Body {
 public:
  Body(const CountSpikes& op, const Binding& io)
      : count_(op.terms.size()), storage_(op.storage), out_(io.output<std::uint8_t>(0)), clock_(io.clock) {
    for (std::size_t i = 0; i < op.terms.size(); ++i) {
      terms_[i] = op.terms[i];
      inputs_[i] = io.input<std::uint32_t>(i);
    }
    if (count_ > 1 || terms_[0].window != Window{} || !has_lines(inputs_[0].layout) || !has_lines(out_.layout)) return;
    inputs_[0].layout = as_lines(inputs_[0].layout);
    out_.layout = as_lines(out_.layout);
  }

  /// Its `f` counts groups of features.
  Dims groups() const {
    return Dims::of(out_.extent().n, out_.extent().space(), ceil_div(out_.extent().f, packed_group));
  }

  /// Does one group for these steps. Returns how many of its updates count as active.
  template <bool Cellwise>
  GSYN_HOST_DEVICE int count(Dims at, Range steps) const {
    at.f *= packed_group;
    const auto features = static_cast<int>(std::min(out_.extent().f - at.f, Index{packed_group}));
    const Index first = out_.layout.at(at);
    Cells cells;
    GSYN_UNROLL
    for (std::size_t t = 0; t < most_terms; ++t) {
      if (t < count_) cells[t] = {terms_[t].window, at, inputs_[t].layout};
    }
    int total = 0;
    for (Index step = steps.begin; step < steps.end; ++step) {
      const Index place = first + step * out_.layout.frame;
      const int active = storage_ == Storage::bits
                             ? write_bits<Cellwise>(cells[0], step, features, out_.buffer + (place >> 3))
                             : write_counts<Cellwise>(cells, step, features, out_.buffer + (place >> 1));
      total += at.n < clock_[step].live_batch ? active : 0;
    }
    return total;
  }

 private:
  using Cells = std::array<WindowCells, most_terms>;

  struct alignas(16) Counts {
    std::array<std::uint32_t, packed_group / 8> words{};
  };

  GSYN_HOST_DEVICE static std::uint32_t low_bits(int count) { return count >= 32 ? ~0U : (1U << count) - 1; }

  GSYN_HOST_DEVICE static int set_bits(std::uint32_t word) {
#ifdef __CUDA_ARCH__
    return __popc(word);
#else
    return std::popcount(word);
#endif
  }

  // Alternate counts at a time, so that each has a spare bit above it for the comparison.
  GSYN_HOST_DEVICE static std::uint32_t maxima(std::uint32_t first, std::uint32_t second) {
    std::uint32_t both = 0;
    for (unsigned shift = 0; shift <= 4; shift += 4) {
      const std::uint32_t a = first >> shift & 0x0F0F0F0FU;
      const std::uint32_t b = second >> shift & 0x0F0F0F0FU;
      const std::uint32_t a_wins = (((a | 0x10101010U) - b) >> 4U & 0x01010101U) * 15;
      both |= ((a & a_wins) | (b & ~a_wins)) << shift;
    }
    return both;
  }

  template <bool Cellwise>
  GSYN_HOST_DEVICE int write_bits(const WindowCells& cells, Index step, int features, std::uint8_t* out) const {
    const PackedReader reader{inputs_[0].buffer};
    std::uint32_t any = 0;
    cells.each<Cellwise>(terms_[0].window, inputs_[0].layout, step, [&](Index cell) { any |= reader.bits(cell); });
    any &= low_bits(features);
    if (features == packed_group && reinterpret_cast<std::uintptr_t>(out) % sizeof(any) == 0) {
      *reinterpret_cast<std::uint32_t*>(out) = any;
    } else {
      for (int i = 0; i < features; i += 8) out[i / 8] = static_cast<std::uint8_t>(any >> i);
    }
    return set_bits(any);
  }

  GSYN_HOST_DEVICE Counts counts_at(std::size_t term, Index at, int features) const {
    Counts counts;
    if (terms_[term].storage == Storage::counts)
      return *reinterpret_cast<const Counts*>(inputs_[term].buffer + (at >> 3));
    const std::uint32_t bits = PackedReader{inputs_[term].buffer}.bits(at) & low_bits(features);
    for (std::size_t i = 0; i != counts.words.size(); ++i) counts.words[i] = PackedReader::spread(bits >> 8 * i);
    return counts;
  }

  // What lies past the last feature can carry only into what lies further on.
  template <bool Cellwise>
  GSYN_HOST_DEVICE int write_counts(const Cells& cells, Index step, int features, std::uint8_t* out) const {
    Counts total;
    GSYN_UNROLL
    for (std::size_t t = 0; t < most_terms; ++t) {
      if (t >= count_) break;
      Counts own;
      cells[t].each<Cellwise>(terms_[t].window, inputs_[t].layout, step, [&](Index cell) {
        const Counts more = counts_at(t, cell, features);
        for (std::size_t i = 0; i != own.words.size(); ++i)
          own.words[i] =
              !Cellwise && terms_[t].takes_max ? maxima(own.words[i], more.words[i]) : own.words[i] + more.words[i];
      });
      for (std::size_t i = 0; i != total.words.size(); ++i) total.words[i] += own.words[i];
    }
    int active = 0;
    for (std::size_t i = 0; i != total.words.size(); ++i) {
      total.words[i] &= low_bits(4 * std::max(features - 8 * static_cast<int>(i), 0));
      active += set_bits(PackedReader::not_zero(total.words[i]));
    }
    *reinterpret_cast<Counts*>(out) = total;
    return active;
  }

  std::array<Term, most_terms> terms_{};
  std::array<View<const std::uint32_t>, most_terms> inputs_{};
  std::size_t count_;
  Storage storage_;
  View<std::uint8_t> out_;
  const Clock* clock_;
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

  /// The results of `Width` features, which divides 8, from a multiple of it on.
  template <int Width>
  GSYN_HOST_DEVICE std::array<float, Width> at(const View<const std::uint32_t>& in, const Dims& out) const {
    const PackedReader reader{in.buffer, type.packing()};
    const Index skipped = type.packing() == Storage::counts ? out.f % 8 : 0;
    std::array<unsigned, Width> totals{};
    WindowCells(pool.window, out, in.layout).each(pool.window, in.layout, 0, [&](Index cell) {
      const std::uint32_t counts = reader.counts(cell - skipped) >> 4 * skipped;
      for (int i = 0; i < Width; ++i) {
        const unsigned count = counts >> 4 * i & 15U;
        totals[i] = pool.mode == Pool::Mode::max ? std::max(totals[i], count) : totals[i] + count;
      }
    });
    std::array<float, Width> values;
    if (pool.mode != Pool::Mode::average && type.unit == 1) {
      for (int i = 0; i < Width; ++i) values[i] = static_cast<float>(totals[i]);
      return values;
    }
    const double factor = type.unit / static_cast<double>(pool.divisor(out, in.extent()));
    for (int i = 0; i < Width; ++i) values[i] = static_cast<float>(totals[i] * factor);
    return values;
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
