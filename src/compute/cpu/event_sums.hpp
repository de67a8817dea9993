#pragma once

#include <memory>
#include <vector>

#include "compute/ops/gemm_source.hpp"

namespace gsyn::cpu {

/// The most columns that are summed, or neurons that are updated, in one go.
inline constexpr int widest_tile = 64;

/// The flags of up to 32 values, set where they are not zero. It vectorises with any instruction set.
inline std::uint32_t nonzero_bits(const float* values, int count) {
  static constexpr auto flags = [] {
    std::array<std::uint32_t, 32> each{};
    for (std::size_t i = 0; i < each.size(); ++i) each[i] = 1U << i;
    return each;
  }();
  std::uint32_t bits = 0;
  for (int i = 0; i < count; ++i) bits |= flags[i] & -static_cast<std::uint32_t>(values[i] != 0);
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

  /// Writes one tile of the row at `row`, whose `f` is the group.
  void sum(const Pass& pass, Index step, const Dims& row, Index first_column, float* sums) const;

 private:
  struct PlacedSegment : Segment {
    Index start = 0;
  };

  template <int Lanes, int Columns, Storage Read>
  void sum_tile(const Pass& pass, Index step, Index first_input, const float* weights, float* sums) const;

  ImplicitGemm gemm_;
  GemmSource source_;
  std::vector<PlacedSegment> segments_;
  int tile_columns_;
  int lanes_;
  Index pitch_;
  Index packed_offset_;
};

}  // namespace gsyn::cpu
