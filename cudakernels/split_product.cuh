#pragma once

// A float32 matrix product on the tensor cores. Each factor is split into two TF32 parts, and three of the four
// products are taken, which leaves an error of about 2^-22 in a term.

#include <cstdint>

#include "cudakernels/launch.cuh"
#include "cudakernels/mma.cuh"

namespace gsyn::cuda {

inline constexpr int product_threads = 128;
inline constexpr int product_rows = 128;
inline constexpr int product_columns = 64;
/// The terms of one stage.
inline constexpr int product_depth = 16;

/// One stage of a factor in shared memory. Its lines are the result's rows or columns. With `ByTerms` the terms of a
/// line are neighbours in global memory, and otherwise the lines of a term are. Both orders are free of bank conflicts.
template <int Lines, bool ByTerms>
class FactorTile {
 public:
  /// The groups of four elements that a thread copies.
  static constexpr int copies = Lines * product_depth / vector_width / product_threads;

  __device__ static int line(int copy) {
    const auto thread = static_cast<int>(threadIdx.x);
    return copy * 32 + (ByTerms ? thread / 4 % 8 * 4 + thread / 32 : thread % 8 * 4);
  }
  __device__ static int term() { return static_cast<int>(ByTerms ? threadIdx.x % 4 * 4 : threadIdx.x / 8); }

  /// Starts one of this thread's copies. What does not exist becomes zero.
  __device__ void fetch(int copy, const float* source, bool exists) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(target(copy)), "l"(source), "r"(exists ? 16 : 0));
  }

  /// The same for the first `count` of four elements. Unless they are `aligned`, they go one by one.
  __device__ void fetch(int copy, const float* source, int count, bool aligned) {
    if (aligned) {
      asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16, %2;"
                   :
                   : "r"(target(copy)), "l"(source), "r"(count > 0 ? 16 : 0));
      return;
    }
#pragma unroll
    for (int i = 0; i < vector_width; ++i) {
      asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;"
                   :
                   : "r"(target(copy) + 4 * i), "l"(source + i), "r"(i < count ? 4 : 0));
    }
  }

  /// Of 32 lines from `first`, a lane gets four from 4 · (lane / 4), and of those four terms from 4 · (lane % 4).
  __device__ void read(int first, float (&values)[4][4]) const {
    const int lane = lane_index();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const auto found = Lanes<4>::load(ByTerms ? &data_[(first + 8 * i) * product_depth + lane * 4]
                                                : &data_[(i * 4 + lane % 4) * pitch + first + lane / 4 * 4]);
#pragma unroll
      for (int j = 0; j < 4; ++j) (ByTerms ? values[i][j] : values[j][i]) = found.lane[j];
    }
  }

 private:
  static constexpr int pitch = Lines + 8;

  __device__ unsigned target(int copy) {
    return static_cast<unsigned>(
        __cvta_generic_to_shared(ByTerms ? &data_[(copy * product_threads + threadIdx.x) * 4]
                                         : &data_[(term() % 4 * 4 + term() / 4) * pitch + line(copy)]));
  }

  alignas(16) float data_[product_depth * (ByTerms ? Lines : pitch)];
};

/// A lane's four terms of four lines.
struct SplitValues {
  unsigned high[4][4];
  unsigned low[4][4];

  template <class Tile>
  __device__ SplitValues(const Tile& tile, int first) {
    float values[4][4];
    tile.read(first, values);
#pragma unroll
    for (int k = 0; k < 16; ++k) {
      const Tf32Parts parts = Tf32Parts::of(values[k / 4][k % 4]);
      high[k / 4][k % 4] = parts.high;
      low[k / 4][k % 4] = parts.low;
    }
  }
};

/// Adds the products of lines 2i and 2i + 1 of `a` with the first `Count` lines of `b`.
template <int Count>
__device__ void multiply_parts(const SplitValues& a, int i, const SplitValues& b, float (&sums)[Count][4]) {
  for_each_part_product([&](bool a_is_low, bool b_is_low) {
    const auto& rows = a_is_low ? a.low : a.high;
    const auto& columns = b_is_low ? b.low : b.high;
#pragma unroll
    for (int k = 0; k < 2 * Count; ++k) {
      const int term = k / Count * 2;
      mma<Operand::tf32>(sums[k % Count],
                         {rows[2 * i][term], rows[2 * i + 1][term], rows[2 * i][term + 1], rows[2 * i + 1][term + 1]},
                         columns[k % Count][term], columns[k % Count][term + 1]);
    }
  });
}

/// A thread's part of the result: eight rows of eight neighbouring columns. A warp has 64 rows and 32 columns.
class ProductSums {
 public:
  static constexpr int rows = 8;

  __device__ static int row(int i) { return warp_row() + i / 4 * 32 + lane_index() / 4 * 4 + i % 4; }
  /// The first of four.
  __device__ static int column(int half) { return warp_column() + lane_index() % 4 * 8 + half * 4; }

  __device__ Lanes<4> at(int i, int half) const {
    Lanes<4> values;
#pragma unroll
    for (int j = 0; j < 4; ++j) values.lane[j] = sums_[i / 2][j][i % 2 * 2 + half];
    return values;
  }

  template <class Left, class Right>
  __device__ void add(const Left& left, const Right& right) {
    const SplitValues b(right, warp_column());
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const SplitValues a(left, warp_row() + half * 32);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        float stage[4][4] = {};
        multiply_parts(a, i, b, stage);
#pragma unroll
        for (int k = 0; k < 16; ++k) sums_[half * 2 + i][k / 4][k % 4] += stage[k / 4][k % 4];
      }
    }
  }

 private:
  __device__ static int warp_row() { return static_cast<int>(threadIdx.x) / warp_size % 2 * 64; }
  __device__ static int warp_column() { return static_cast<int>(threadIdx.x) / (2 * warp_size) * 32; }

  float sums_[4][4][4] = {};
};

/// The whole thread block multiplies `stages` stages. `fetch(left, right)` starts the copies of the next.
template <class Left, class Right, class Sums = ProductSums, class Fetch>
__device__ Sums multiply_stages(int stages, Fetch&& fetch) {
  constexpr int slots = 3;
  __shared__ Left left[slots];
  __shared__ Right right[slots];
  const auto start = [&](int stage, int slot) {
    if (stage < stages) fetch(left[slot], right[slot]);
    asm volatile("cp.async.commit_group;");
  };
#pragma unroll
  for (int stage = 0; stage < slots - 1; ++stage) start(stage, stage);
  Sums sums;
#pragma unroll 1
  for (int stage = 0, slot = 0; stage < stages; ++stage, slot = slot == slots - 1 ? 0 : slot + 1) {
    asm volatile("cp.async.wait_group %0;" : : "n"(slots - 2) : "memory");
    __syncthreads();
    start(stage + slots - 1, slot == 0 ? slots - 1 : slot - 1);
    sums.add(left[slot], right[slot]);
  }
  return sums;
}

}  // namespace gsyn::cuda
