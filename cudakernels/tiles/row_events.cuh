#pragma once

#include "compute/ops/op.hpp"
#include "cudakernels/tiles/density.cuh"

namespace gsyn::cuda {

/// Rows of contiguous columns that sums are blended into.
struct SumTarget {
  View<float> out;
  Index group_stride;
  Index slice_stride;
  BlendIn<float> blend;
  bool wide;  ///< whether four columns can move together

  __device__ float* first_column(const Row& row, int slice, int group) const {
    return &out[row.at(0)] + row.step * out.layout.frame + slice * slice_stride + group * group_stride;
  }
};

/// Takes the density sample, notes its result for the kernels that follow, and delivers if that is for events. A warp
/// lists a row's active inputs once for 128 columns, and reads only their weights, through the caches.
void deliver_row_events(const Card& card, const Delivery& delivery, const RowOrder& order, int slices,
                        const SumTarget& target);

}  // namespace gsyn::cuda
