#include "compute/cpu/event_sums.hpp"

#include <bit>
#include <cstring>

#include "compute/cpu/parallel.hpp"
#include "compute/cpu/vectors.hpp"

namespace gsyn::cpu {
namespace {

// The weights that the nearest cache keeps while the rows pass. Summing in such stretches also keeps rounding small.
constexpr Index stretch_bytes = 32768;
constexpr std::uint64_t lowest_of_counts = 0x1111111111111111U;

template <int Lanes, int Columns>
struct TileSums {
  using Vector = typename VectorOf<Lanes>::Type;
  static constexpr int vectors = Columns / Lanes;

  Vector of[vectors]{};  // NOLINT(modernize-avoid-c-arrays): std::array would drop the vector attribute

  /// Calls `line` with each set bit's number. It gives the weights, and their factor unless that is 1.
  template <class Line>
  void add(std::uint64_t bits, const Line& line) {
    for (; bits != 0; bits &= bits - 1) {
      const auto [weights, factor] = line(static_cast<unsigned>(std::countr_zero(bits)));
      for (int v = 0; v < vectors; ++v) {
        if constexpr (std::is_same_v<decltype(factor), const float>) {
          add_product(of[v], factor, reinterpret_cast<const Vector*>(weights)[v]);
        } else {
          of[v] += reinterpret_cast<const Vector*>(weights)[v];
        }
      }
    }
  }

  void double_all() {
    for (int v = 0; v < vectors; ++v) of[v] += of[v];
  }

  void add_to(float* totals, bool is_first) const {
    auto* sums = reinterpret_cast<Vector*>(totals);
    for (int v = 0; v < vectors; ++v) sums[v] = is_first ? of[v] : sums[v] + of[v];
  }
};

void mark(const Marking& marking, Index steps) {
  constexpr Index unit = GemmSource::frame_unit;
  const Index units = marking.frame / unit;
  parallel_for(steps * units, unit, [&, lanes = vector_lanes()](Index i) {
    const Index step = i / units;
    const Index first = i % units * unit;
    if (marking.storage == Storage::bits) {
      for (Index k = 0; k < unit; k += Segment::longest)
        marking.bits[(i * unit + k) / Segment::longest] = marking.padded_word(step, first + k);
      return;
    }
    std::array<float, unit> copy;
    const float* values = copy.data();
    if (!marking.padded && first + unit <= marking.elements) {
      values = marking.activity.at_step(step).data() + first;
    } else if (!marking.padded) {
      for (Index k = 0; k < unit; ++k) copy[k] = marking.plain_at(step, first + k);
    } else {
      for (Index k = 0; k < unit;) {
        const auto [place, length] = marking.find_padded(step, first + k);
        for (Index f = 0; f < length && k < unit; ++f)
          copy[k++] = marking.value_at(place < 0 ? place : place + f * marking.activity.stride().f);
      }
    }
    if (marking.values != nullptr) std::copy_n(values, unit, marking.values + i * unit);
    with_vectors(lanes, [&](auto /*lanes*/) {
      for (Index k = 0; k < unit; k += Segment::longest)
        marking.bits[(i * unit + k) / Segment::longest] = nonzero_bits(values + k, Segment::longest);
    });
  });
}

}  // namespace

EventSums::EventSums(const ImplicitGemm& gemm, const Signature& signature, Kernel& kernel)
    : gemm_(gemm),
      source_(gemm, signature, kernel),
      tile_columns_(static_cast<int>(std::bit_ceil<std::uint64_t>(std::clamp<Index>(gemm.rows.f, 16, widest_tile)))),
      lanes_(vector_lanes()),
      pitch_(round_up(gemm.rows.f, tile_columns_)),
      packed_offset_(round_up(kernel.packed_bytes, Layout::alignment)) {
  kernel.packed_bytes = packed_offset_ + float_bytes(gemm.groups * pitch_ * gemm.depth());
  for (Index i = 0; i < gemm.segment_count(); ++i) segments_.push_back(gemm.segment(i));
  gather_words(GemmSource::read_as(gemm, signature.storage));
}

// The bits of four words of counts are interleaved, which takes less than closing the gaps between them.
void EventSums::gather_words(Storage storage) {
  const bool of_counts = storage == Storage::counts;
  int used = 64;
  for (Index i = 0; i < std::ssize(segments_); ++i) {
    const int length = of_counts ? Segment::longest : std::popcount(segments_[i].mask);
    if (used + length > 64) {
      words_.push_back({{}, gemm_.segment_start(i)});
      used = 0;
    }
    Word& word = words_.back();
    word.parts.push_back({segments_[i], static_cast<unsigned>(used)});
    for (int k = 0; k < length; ++k, ++used) {
      word.places[of_counts ? used % 16 * 4 + used / 16 : used] =
          of_counts ? static_cast<int>(gemm_.segment_start(i) - word.start) + k : segments_[i].offset + k;
    }
  }
}

// As [group, tile, input, column].
void EventSums::pack(const Binding& io) const {
  auto* packed = reinterpret_cast<float*>(io.packed + packed_offset_);
  const float* weights = io.input(1).data();
  const Dims lines{1, 1, gemm_.groups, pitch_ / tile_columns_, gemm_.depth()};
  parallel_for(lines.count(), tile_columns_, [&](Index line) {
    const Dims at = unravel(line, lines);
    for (Index i = 0; i < tile_columns_; ++i)
      packed[line * tile_columns_ + i] = gemm_.weight(weights, at.y, at.x * tile_columns_ + i, at.f);
  });
}

EventSums::Pass EventSums::start(const Binding& io) const {
  if (const std::optional<Marking> marking = source_.marking(io)) mark(*marking, io.steps);
  return {source_.input(io), reinterpret_cast<const float*>(io.packed + packed_offset_)};
}

// Each bit of the counts is a set of spikes, which is summed without a product.
template <Storage Read>
auto EventSums::spikes_of(const GemmInput& input, const Row& row, const Word& word) {
  std::array<std::uint64_t, element_bits(Read) == 4 ? 4 : 1> planes{};
  if constexpr (Read == Storage::counts) {
    std::array<std::uint64_t, 4> counts{};
    input.read_counts(row.bit + word.parts[0].offset, word.parts[0], counts.data());
    if (word.parts.size() > 1) input.read_counts(row.bit + word.parts[1].offset, word.parts[1], &counts[2]);
    for (unsigned k = 0; k < 16; ++k) planes[k / 4] |= (counts[k % 4] >> k / 4 & lowest_of_counts) << k % 4;
  } else {
    for (const Word::Part& part : word.parts)
      planes[0] |= std::uint64_t{input.bits_of(row.bit + part.offset, part)} << part.shift;
  }
  return planes;
}

template <int Lanes, int Columns, Storage Read>
void EventSums::sum_tile(const Pass& pass, std::span<const Row> rows, const float* weights, float* sums) const {
  constexpr std::size_t words_per_stretch = stretch_bytes / (Index{64} * Columns * sizeof(float));
  const GemmInput input = pass.input;
  std::array<decltype(spikes_of<Read>(input, {}, words_[0])), rows_at_once * words_per_stretch> spikes;
  for (std::size_t first = 0; first < words_.size(); first += words_per_stretch) {
    const auto words = std::span(words_).subspan(first, std::min(words_per_stretch, words_.size() - first));
    // Read first, so that no load waits behind a branch that no processor could predict.
    for (std::size_t w = 0; w < words.size(); ++w) {
      for (std::size_t i = 0; i < rows.size(); ++i)
        spikes[i * words_per_stretch + w] = spikes_of<Read>(input, rows[i], words[w]);
    }
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const auto own = std::span(spikes).subspan(i * words_per_stretch, words.size());
      std::size_t plane = 1;
      for (const auto& planes : own) {
        for (std::size_t p = 1; p < planes.size(); ++p) plane = std::max(plane, planes[p] != 0 ? p + 1 : 0);
      }
      TileSums<Lanes, Columns> stretch;
      while (plane-- > 0) {
        for (std::size_t w = 0; w < words.size(); ++w) {
          const Word& word = words[w];
          stretch.add(own[w][plane], [&, lines = weights + word.start * Columns](unsigned bit) {
            if constexpr (Read == Storage::real) {
              return std::pair(lines + Index{bit} * Columns, input.values[rows[i].value + word.places[bit]]);
            } else {
              return std::pair(lines + (Read == Storage::counts ? Index{word.places[bit]} : bit) * Columns, nullptr);
            }
          });
        }
        if (plane > 0) stretch.double_all();
      }
      stretch.add_to(sums + i * widest_tile, first == 0);
    }
  }
}

void EventSums::sum(const Pass& pass, std::span<const Row> rows, Index group, Index first_column, float* sums) const {
  const float* weights = pass.weights + (group * pitch_ + first_column) * gemm_.depth();
  with_vectors(lanes_, [&]<int Lanes>(LaneCount<Lanes> /*lanes*/) {
    const auto with_columns = [&]<int Columns>(LaneCount<Columns> /*columns*/) {
      if (pass.input.values != nullptr) return sum_tile<Lanes, Columns, Storage::real>(pass, rows, weights, sums);
      if (pass.input.of_counts) return sum_tile<Lanes, Columns, Storage::counts>(pass, rows, weights, sums);
      sum_tile<Lanes, Columns, Storage::bits>(pass, rows, weights, sums);
    };
    if (tile_columns_ == 16) return with_columns(LaneCount<16>{});
    if (tile_columns_ == 32) return with_columns(LaneCount<32>{});
    with_columns(LaneCount<widest_tile>{});
  });
}

double EventSums::active_share(const GemmInput& input, Index steps) const {
  // A small delivery would take less time than a full count.
  const Index samples =
      std::clamp<Index>(steps * gemm_.row_count() * std::ssize(segments_) / 4, 32, DensitySample::count);
  int active = 0;
  int seen = 0;
  with_vectors(lanes_, [&](auto /*lanes*/) {
    for (std::uint32_t i = 0; i < samples; ++i) {
      const DensitySample sample(gemm_, steps, std::ssize(segments_), i);
      const Segment& segment = segments_[sample.segment];
      const Index at = input.bit(sample.step, gemm_.first_input(sample.row) + segment.offset);
      std::array<std::uint64_t, 2> found{};
      if (input.of_counts) input.read_counts(at, segment, found.data());
      // A count costs an event for each of its bits.
      active += input.of_counts ? std::popcount(found[0]) + std::popcount(found[1])
                                : std::popcount(input.bits_of(at, segment));
      seen += std::popcount(segment.mask);
    }
  });
  return static_cast<double>(active) / seen;
}

}  // namespace gsyn::cpu
