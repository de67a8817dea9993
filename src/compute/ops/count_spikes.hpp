#pragma once

#include "compute/ops/packed_groups.hpp"

namespace gsyn {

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

  template <bool Cellwise>
  class Body;
};

template <bool Cellwise>
class CountSpikes::Body {
 public:
  Body(const CountSpikes& op, const Binding& io) : count_(op.terms.size()), out_(op.storage, io) {
    for (std::size_t i = 0; i < op.terms.size(); ++i) {
      terms_[i] = op.terms[i];
      inputs_[i] = io.input<std::uint32_t>(i);
    }
    if (Cellwise && count_ == 1 && has_lines(inputs_[0].layout) && out_.join_lines())
      inputs_[0].layout = as_lines(inputs_[0].layout);
  }

  Dims groups() const { return out_.groups(); }

  /// Does one group for these steps. Returns how many of its updates count as active.
  GSYN_HOST_DEVICE int operator()(Dims at, Range steps) const {
    at.f *= packed_group;
    Cells cells;
    GSYN_UNROLL
    for (std::size_t t = 0; t < most_terms; ++t) {
      if (t >= count_) break;
      cells[t] = Cellwise ? WindowCells(at, inputs_[t].layout) : WindowCells(terms_[t].window, at, inputs_[t].layout);
    }
    return out_.write(
        at, steps, [&](Index step) { return any_of(cells[0], step); }, [&](Index step) { return sum(cells, step); });
  }

 private:
  using Cells = std::array<WindowCells, most_terms>;

  GSYN_HOST_DEVICE std::uint32_t any_of(const WindowCells& cells, Index step) const {
    const PackedReader reader{inputs_[0].buffer};
    std::uint32_t any = 0;
    cells.each<Cellwise>(terms_[0].window, inputs_[0].layout, step, [&](Index cell) { any |= reader.bits(cell); });
    return any;
  }

  GSYN_HOST_DEVICE GroupCounts counts_at(std::size_t term, Index at) const {
    if (terms_[term].storage == Storage::counts)
      return *reinterpret_cast<const GroupCounts*>(inputs_[term].buffer + (at >> 3));
    GroupCounts counts;
    const std::uint32_t bits = PackedReader{inputs_[term].buffer}.bits(at);
    for (std::size_t i = 0; i != counts.words.size(); ++i) counts.words[i] = PackedReader::spread(bits >> 8 * i);
    return counts;
  }

  // What lies past the last feature can carry only into what lies further on.
  GSYN_HOST_DEVICE GroupCounts sum(const Cells& cells, Index step) const {
    GroupCounts total;
    GSYN_UNROLL
    for (std::size_t t = 0; t < most_terms; ++t) {
      if (t >= count_) break;
      GroupCounts own;
      cells[t].each<Cellwise>(terms_[t].window, inputs_[t].layout, step, [&](Index cell) {
        const GroupCounts more = counts_at(t, cell);
        for (std::size_t i = 0; i != own.words.size(); ++i)
          own.words[i] = !Cellwise && terms_[t].takes_max ? PackedReader::maxima(own.words[i], more.words[i])
                                                          : own.words[i] + more.words[i];
      });
      for (std::size_t i = 0; i != total.words.size(); ++i) total.words[i] += own.words[i];
    }
    return total;
  }

  std::array<Term, most_terms> terms_{};
  std::array<View<const std::uint32_t>, most_terms> inputs_{};
  std::size_t count_;
  GroupWriter out_;
};

}  // namespace gsyn
