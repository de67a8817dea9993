#pragma once

// A split product of 128 long lines with a few short ones, whose terms are cut into slices to fill the card.

#include <limits>

#include "cudakernels/split_product.cuh"

namespace gsyn::cuda {

/// A thread's part of the result: four neighbouring long lines, and two of every eight short ones.
template <int Eights>
class ThinSums {
 public:
  using Short = FactorTile<(Eights > 4 ? 64 : 32), true>;

  static constexpr int short_lines = 8 * Eights;
  static constexpr int count = 2 * Eights;
  static constexpr int resident_blocks = Eights > 4 ? 3 : 4;

  /// The short line that a thread's copy fetches. It is not needed if it is `short_lines` or more.
  __device__ static int fetched_line(int copy) { return copy * 32 + static_cast<int>(threadIdx.x) / 4; }
  __device__ static int long_line() { return static_cast<int>(threadIdx.x) / 4 * 4; }
  __device__ static int short_line(int k) { return k / 2 * 8 + lane_index() % 4 * 2 + k % 2; }

  __device__ Lanes<4> operator[](int k) const {
    Lanes<4> values;
#pragma unroll
    for (int i = 0; i < 4; ++i) values.lane[i] = sums_[i / 2][k / 2][i % 2 * 2 + k % 2];
    return values;
  }

  /// As in ProductSums, each stage starts from 0.
  template <class Long>
  __device__ void add(const Long& left, const Short& right) {
    constexpr int together = Eights < 4 ? Eights : 4;
    const SplitValues a(left, static_cast<int>(threadIdx.x) / warp_size * 32);
#pragma unroll
    for (int first = 0; first < Eights; first += together) {
      const SplitValues b(right, first * 8);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        float stage[together][4] = {};
        multiply_parts(a, i, b, stage);
#pragma unroll
        for (int k = 0; k < 4 * together; ++k) sums_[i][first + k / 4][k % 4] += stage[k / 4][k % 4];
      }
    }
  }

 private:
  float sums_[2][Eights][4] = {};
};

/// The cut of `stages` that keeps the multiprocessors evenly busy. Each needs `resident` thread blocks to hide their
/// waits.
struct StageSlices {
  int stages = 0;
  int count = 0;

  StageSlices(Index all_stages, Index tiles, int resident, const Card& card) {
    // Longer float32 sums would lose accuracy.
    constexpr Index most_stages = 1024;
    constexpr Index stages_to_start = 6;
    const Index fewest = ceil_div(all_stages, most_stages);
    Index least = std::numeric_limits<Index>::max();
    for (Index wanted = fewest; wanted < fewest + 64; ++wanted) {
      const Index each = ceil_div(all_stages, wanted);
      const Index slices = ceil_div(all_stages, each);
      const Index turns = std::max<Index>(ceil_div(tiles * slices, card.multiprocessors), resident);
      const Index cost = turns * (each + stages_to_start) + slices / 4;
      if (cost >= least) continue;
      least = cost;
      stages = static_cast<int>(each);
      count = static_cast<int>(slices);
    }
  }

  __device__ int first_stage() const { return static_cast<int>(blockIdx.y) * stages; }
  __device__ int own_stages(int all_stages) const { return min(stages, all_stages - first_stage()); }
  /// Adds up one sum of every slice, in their order.
  __device__ float add_up(const float* first, Index stride) const {
    float total = 0;
#pragma unroll 8
    for (int slice = 0; slice < count; ++slice) total += first[slice * stride];
    return total;
  }
};

}  // namespace gsyn::cuda
