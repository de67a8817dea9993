#pragma once

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include <memory>
#include <span>
#include <vector>

#include "compute/ops/gemm_source.hpp"

namespace gsyn::cpu {

/// The most columns that are summed, or neurons that are updated, in one go.
inline constexpr int widest_tile = 64;

/// The flags of up to 32 values, set where they are not zero.
inline std::uint32_t nonzero_bits(const float* values, int count) {
  std::uint32_t bits = 0;
  int i = 0;
#ifdef __x86_64__
  const auto four = [&](int at) {
    return _mm_castps_si128(_mm_cmpneq_ps(_mm_loadu_ps(values + at), _mm_setzero_ps()));
  };
  for (; i + 16 <= count; i += 16) {
    const __m128i bytes =
        _mm_packs_epi16(_mm_packs_epi32(four(i), four(i + 4)), _mm_packs_epi32(four(i + 8), four(i + 12)));
    bits |= static_cast<std::uint32_t>(_mm_movemask_epi8(bytes)) << i;
  }
#endif
  for (; i < count; ++i) bits |= static_cast<std::uint32_t>(values[i] != 0) << (i % 32);
  return bits;
}

/// Sums a product's rows by adding the weights of each active input.
class EventSums {
 public:
  /// One launch's input and weights.
  struct Pass {
    GemmInput input;
    const float* weights;
  };

  /// Reserves its scratch memory and its packed weights in `kernel`, after what is already there.
  EventSums(const ImplicitGemm& gemm, const Signature& signature, Kernel& kernel);

  const ImplicitGemm& gemm() const { return gemm_; }
  int tile_columns() const { return tile_columns_; }
  void pack(const Binding& io) const;
  Pass start(const Binding& io) const;
  /// Among the inputs that a block's rows read.
  double active_share(const GemmInput& input, Index steps) const;

  /// Where the inputs of a row start on one step.
  struct Row {
    Index bit;
    Index value;
  };
  /// This many rows make good use of each stretch of weights while it is in the nearest cache.
  static constexpr Index rows_at_once = 64;

  /// The row's `f` is its group.
  Row row_at(const Pass& pass, Index step, const Dims& row) const {
    const Index first = gemm_.first_input(row);
    return {pass.input.bit(step, first), step * pass.input.value_frame + first};
  }
  /// Writes one tile of each row. The rows of `sums` are `widest_tile` apart, and aligned for any vector.
  void sum(const Pass& pass, std::span<const Row> rows, Index group, Index first_column, float* sums) const;

 private:
  /// Neighbouring segments whose inputs have a bit each in 64.
  struct Word {
    struct Part : Segment {
      unsigned shift = 0;
    };

    std::vector<Part> parts;
    Index start = 0;  ///< among a row's inputs
    /// For each bit: the place of its value from the row's first or, for counts, that of its input from `start`.
    std::array<int, 64> places{};
  };

  void gather_words(Storage storage);
  template <Storage Read>
  static auto spikes_of(const GemmInput& input, const Row& row, const Word& word);
  template <int Lanes, int Columns, Storage Read>
  void sum_tile(const Pass& pass, std::span<const Row> rows, const float* weights, float* sums) const;

  ImplicitGemm gemm_;
  GemmSource source_;
  std::vector<Segment> segments_;
  std::vector<Word> words_;
  int tile_columns_;
  int lanes_;
  Index pitch_;
  Index packed_offset_;
};

}  // namespace gsyn::cpu
