#include "compute/cpu/event_sums.hpp"

#include <bit>
#include <cstring>

#include "compute/cpu/parallel.hpp"
#include "compute/cpu/vectors.hpp"

namespace gsyn::cpu {
namespace {

// Long rows are summed in stretches of this many segments, which keeps their rounding small.
constexpr std::size_t segments_per_stretch = 32;

void mark(const Marking& marking, Index steps) {
  constexpr Index unit = GemmSource::frame_unit;
  const Index units = marking.frame / unit;
  parallel_for(steps * units, unit, [&, lanes = vector_lanes()](Index i) {
    const Index step = i / units;
    const Index first = i % units * unit;
    std::array<float, unit> copy;
    const float* values = copy.data();
    if (!marking.padded && first + unit <= marking.elements) {
      values = marking.activity.at_step(step).data() + first;
    } else {
      for (Index k = 0; k < unit; ++k)
        copy[k] = marking.padded ? marking.padded_at(step, first + k) : marking.plain_at(step, first + k);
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
  for (Index i = 0; i < gemm.segment_count(); ++i) segments_.push_back({gemm.segment(i), gemm.segment_start(i)});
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

template <int Lanes, int Columns, Storage Read>
void EventSums::sum_tile(const Pass& pass, Index step, Index first_input, const float* weights, float* sums) const {
  using Vector = typename VectorOf<Lanes>::Type;
  constexpr int vectors = Columns / Lanes;
  const GemmInput input = pass.input;
  const Index first_bit = input.bit(step, first_input);
  std::fill_n(sums, Columns, 0.0F);
  for (std::size_t first = 0; first < segments_.size(); first += segments_per_stretch) {
    Vector stretch[vectors]{};  // NOLINT(modernize-avoid-c-arrays): std::array would drop the vector attribute
    // Neither loop branches on a word, since no processor could predict that.
    std::array<std::uint32_t, segments_per_stretch + 1> words;
    std::array<const PlacedSegment*, segments_per_stretch> owners;
    std::size_t count = 0;
    for (std::size_t i = first, end = std::min(first + segments_per_stretch, segments_.size()); i < end; ++i) {
      owners[count] = &segments_[i];
      words[count] = input.word(first_bit + segments_[i].offset, segments_[i]);
      count += static_cast<std::size_t>(words[count] != 0);
    }
    words[count] = 0;
    std::size_t current = 0;
    for (std::uint32_t word = words[0]; word != 0;) {
      const PlacedSegment& segment = *owners[current];
      const Index bit = std::countr_zero(word);
      const auto* line = reinterpret_cast<const Vector*>(weights + (segment.start + bit) * Columns);
      if constexpr (Read != Storage::bits) {
        const Index at = segment.offset + bit;
        const float value = Read == Storage::real
                                ? input.values[step * input.value_frame + first_input + at]
                                : static_cast<float>(PackedReader{input.bits, Storage::counts}.count(first_bit + at));
        for (int v = 0; v < vectors; ++v) stretch[v] += value * line[v];
      } else {
        for (int v = 0; v < vectors; ++v) stretch[v] += line[v];
      }
      word &= word - 1;
      const auto used_up = static_cast<std::uint32_t>(word == 0);
      word |= words[current + 1] & -used_up;
      current += used_up;
    }
    for (Index v = 0; v < vectors; ++v) {
      Vector total;
      std::memcpy(&total, sums + v * Lanes, sizeof(total));
      total += stretch[v];
      std::memcpy(sums + v * Lanes, &total, sizeof(total));
    }
  }
}

void EventSums::sum(const Pass& pass, Index step, const Dims& row, Index first_column, float* sums) const {
  const Index first_input = gemm_.first_input(row);
  const float* weights = pass.weights + (row.f * pitch_ + first_column) * gemm_.depth();
  with_vectors(lanes_, [&]<int Lanes>(LaneCount<Lanes> /*lanes*/) {
    const auto with_columns = [&]<int Columns>(LaneCount<Columns> /*columns*/) {
      if (pass.input.values != nullptr)
        return sum_tile<Lanes, Columns, Storage::real>(pass, step, first_input, weights, sums);
      if (pass.input.of_counts)
        return sum_tile<Lanes, Columns, Storage::counts>(pass, step, first_input, weights, sums);
      sum_tile<Lanes, Columns, Storage::bits>(pass, step, first_input, weights, sums);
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
  for (std::uint32_t i = 0; i < samples; ++i) {
    const DensitySample sample(gemm_, steps, std::ssize(segments_), i);
    const Segment& segment = segments_[sample.segment];
    active +=
        std::popcount(input.word(input.bit(sample.step, gemm_.first_input(sample.row) + segment.offset), segment));
    seen += std::popcount(segment.mask);
  }
  return static_cast<double>(active) / seen;
}

}  // namespace gsyn::cpu
