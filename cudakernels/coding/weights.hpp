#pragma once

#include <cstddef>

#include "cudakernels/coding/tiling.hpp"

namespace gsyn::cuda {

struct SplitWeights;

/// A kernel's own copy of its dictionaries, for one direction.
struct PackedDictionaries {
  CodingTiling tiling;
  bool is_forward;

  Index bytes() const;
  SplitWeights at(std::byte* memory) const;
  /// `weights` are those of one error, as a Conv has them.
  void pack(cudaStream_t stream, std::byte* memory, const float* weights, int error, float gain) const;

 private:
  int steps() const { return is_forward ? tiling.project_steps : tiling.reconstruct_steps; }
  Index products() const;
  Index step_bytes() const;
};

}  // namespace gsyn::cuda
