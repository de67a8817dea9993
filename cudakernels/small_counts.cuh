#pragma once

#include "compute/ops/pool.hpp"
#include "cudakernels/small_windows.cuh"

namespace gsyn::cuda {

/// What an average divides by, along each axis of a March.
struct Counting {
  bool averages;
  int begin[spatial_axes];
  int end[spatial_axes];

  Counting(const Pool& op, const March& march) : averages(op.mode == Pool::Mode::average) {
    const SmallAxis* axes[] = {&march.along, &march.rows, &march.columns};
    const Spatial after = march.turned(Dims::of(1, op.padding_after, 1)).space();
    for (int i = 0; i < spatial_axes; ++i) {
      begin[i] = op.counts_padding ? -axes[i]->padding : 0;
      end[i] = axes[i]->cells + (op.counts_padding ? static_cast<int>(std::min<Index>(after[i], small_window)) : 0);
    }
  }

  __device__ int taps(int i, const SmallAxis& axis, int window) const {
    return averages ? axis.overlap(window, begin[i], end[i]) : 1;
  }
  __device__ float share(int i, const SmallAxis& axis, int window) const {
    const int count = taps(i, axis, window);
    return count == 3 ? 1.0F / 3 : (count == 2 ? 0.5F : 1.0F);
  }
};

}  // namespace gsyn::cuda
