#pragma once

#include <algorithm>

#include "core/index.hpp"
#include "cudakernels/card.hpp"

namespace gsyn::cuda {

struct Grid {
  dim3 blocks;
  dim3 threads = block_threads;
  std::size_t shared_bytes = 0;
};

inline unsigned grid_blocks(Index blocks) { return static_cast<unsigned>(std::min<Index>(blocks, 0x7FFFFFFF)); }

/// Whether await_earlier_kernels() waits in code for this architecture. Graphs cannot record such launches before CUDA
/// 12.3.
inline bool can_start_early(int architecture) { return CUDART_VERSION >= 12030 && architecture >= 90; }

}  // namespace gsyn::cuda
