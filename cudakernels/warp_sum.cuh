#pragma once

#include "cudakernels/card.hpp"

namespace gsyn::cuda {

/// Every lane gets the same sum.
__device__ inline double warp_sum(double own) {
  for (int distance = warp_size / 2; distance > 0; distance /= 2) own += __shfl_xor_sync(whole_warp, own, distance);
  return own;
}

}  // namespace gsyn::cuda
