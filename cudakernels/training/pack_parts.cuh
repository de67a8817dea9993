#pragma once

#include "compute/ops/implicit_gemm.hpp"
#include "cudakernels/training/stage_parts.cuh"

namespace gsyn::cuda::adjoint {

/// Scales each column of the weights, and writes its float16 parts as the Shape has them.
void pack_parts(cudaStream_t stream, const ImplicitGemm& gemm, const Shape& shape, const float* weights,
                std::byte* packed);

}  // namespace gsyn::cuda::adjoint
