#pragma once

#include "cudakernels/coding/operands.cuh"
#include "cudakernels/warp_sum.cuh"

namespace gsyn::cuda {

/// What the layers have shown one thread. `Known` has two bits for the kind of each total, and one for its layer.
template <class Known>
class Tally {
 public:
  static constexpr CodingTiling t = Known::tiling;
  static constexpr int members = t.work == CodingWork::both ? 2 + Known::has_reconstruction : 1;

  __device__ explicit Tally(const CodingOperands& io) : io_(io) {}

  /// `watched` must be finite.
  __device__ void note(int member, float activity, float watched, bool counts = true) {
    active_[member] += counts & (activity != 0);
    witnesses_[member] = fmaf(watched, 0.0F, witnesses_[member]);
#pragma unroll
    for (int i = 0; i < Known::total_count; ++i) {
      if (counts && member == (Known::error_totals >> i & 1))
        sums_[i] += io_.terms[i].of(activity, Term::Kind(Known::total_kinds >> 2 * i & 3));
    }
  }

  /// All threads call both, with a barrier in between.
  __device__ void share(Index step) const {
    const unsigned warp = threadIdx.x / warp_size;
#pragma unroll
    for (int member = 0; member < members; ++member) {
      const unsigned count = __reduce_add_sync(whole_warp, active_[member]);
      if (lane_index() == 0) shared().active[member][warp] = count;
      if (isnan(witnesses_[member])) note_first(io_.monitors[member]->first_nan_step, step);
    }
#pragma unroll
    for (int i = 0; i < Known::total_count; ++i) {
      const double sum = warp_sum(sums_[i]);
      if (lane_index() == 0) shared().sums[i][warp] = sum;
    }
  }

  __device__ static void report(const CodingOperands& io, const CodingTile<Known>& tile) {
    // The last warp has the least to do afterwards.
    const unsigned i = t.threads - 1 - threadIdx.x;
    if (i < members && tile.sample < io.clock->live_batch) {
      unsigned count = 0;
      for (const unsigned own : shared().active[i]) count += own;
      if (count > 0) atomicAdd(reinterpret_cast<Count*>(&io.monitors[i]->active), Count{count});
    }
    if (Known::total_count > 0 && i < Known::total_count) {
      double sum = 0;
      for (const double own : shared().sums[i]) sum += own;
      io.totals[i].sample(tile.sample)[tile.number % t.tiles() * t.feature_groups() + blockIdx.y] =
          static_cast<float>(sum * io.terms[i].factor);
    }
  }

 private:
  struct Shared {
    Items<double[t.threads / warp_size], Known::total_count> sums;
    unsigned active[members][t.threads / warp_size];
  };

  __device__ static Shared& shared() {
    __shared__ Shared own;
    return own;
  }

  const CodingOperands& io_;
  unsigned active_[members] = {};
  float witnesses_[members] = {};  // 0 times each value, which is NaN unless all are finite
  Items<float, Known::total_count> sums_ = {};
};

}  // namespace gsyn::cuda
