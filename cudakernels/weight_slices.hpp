#pragma once

#include <cuda_runtime_api.h>

#include "compute/ops/kernel.hpp"

namespace gsyn::cuda {

/// A weight gradient as the sums over several slices of the cells, which are added in a fixed order. They are floats
/// in scratch memory, as [slice, kz, ky, kx, in features / groups, out features].
class WeightSlices {
 public:
  WeightSlices(const Signature& signature, Index slices, Kernel& kernel)
      : slices_(slices),
        blend_(signature.blend),
        offset_(kernel.reserve_scratch(float_bytes(slices * signature.outputs[0].extent.count()))) {}

  float* in(const Binding& io) const { return io.scratch_at(offset_); }
  /// Blends their sum into the output.
  void add_up(cudaStream_t stream, const Binding& io) const;

 private:
  Index slices_;
  Blend blend_;
  Index offset_;
};

}  // namespace gsyn::cuda
