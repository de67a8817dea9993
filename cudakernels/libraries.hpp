#pragma once

#include <cublas_v2.h>
#include <cudnn.h>

#include "compute/ops/staging.hpp"
#include "cudakernels/checks.hpp"

namespace gsyn::cuda {

void check(cudnnStatus_t status, const char* call);
void check(cublasStatus_t status, const char* call);

/// The cuDNN and cuBLAS handles of one stream. Each is made on first use, since making it loads its library's kernels.
class Libraries {
 public:
  explicit Libraries(cudaStream_t stream) : stream_(stream) {}

  cudnnHandle_t cudnn();
  cublasHandle_t cublas();
  Mover mover() const;

 private:
  cudaStream_t stream_;
  Owned<cudnnHandle_t, cudnnDestroy> cudnn_;
  Owned<cublasHandle_t, cublasDestroy> cublas_;
};

}  // namespace gsyn::cuda
