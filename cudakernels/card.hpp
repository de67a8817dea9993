#pragma once

#include <cuda_runtime_api.h>

namespace gsyn::cuda {

inline constexpr int warp_size = 32;
inline constexpr unsigned whole_warp = ~0U;

/// What kernels are planned for.
struct Card {
  cudaStream_t stream;
  int multiprocessors;
  int shared_bytes;  ///< the most that one thread block can have
};

}  // namespace gsyn::cuda
