#pragma once

#include "cudakernels/tiles/census.cuh"

namespace gsyn::cuda {

/// Where the launch goes by events, writes its partial sums as [slice, row, column]. It reads only the weights of the
/// active inputs, where the tile kernel would load them all.
void deliver_few_rows(cudaStream_t stream, const Delivery& delivery, const RowOrder& order, float* partial_sums);

}  // namespace gsyn::cuda
