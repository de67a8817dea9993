#pragma once

#include <cuda_runtime_api.h>

namespace gsyn::cuda {

inline constexpr int warp_size = 32;
inline constexpr int block_threads = 256;
inline constexpr unsigned whole_warp = ~0U;
/// Of the cards with compute capability 8.6, 8.9 and 12.0.
inline constexpr int least_shared_bytes = 99 * 1024;

/// What kernels are planned for.
struct Card {
  cudaStream_t stream;
  int multiprocessors;
  int shared_bytes;  ///< the most that one thread block can have
  int architecture;  ///< the compute capability, such as 90
  /// If set, it gets the assembler's log of each kernel that is compiled at run time.
  void (*report)(const char* kernel, const char* log) = nullptr;
};

}  // namespace gsyn::cuda
