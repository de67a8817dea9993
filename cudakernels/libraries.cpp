#include "cudakernels/libraries.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "cudakernels/kernels.hpp"

namespace gsyn::cuda {

void check(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS) {
    throw std::runtime_error(fmt::format("cuDNN: {}, in {}", cudnnGetErrorString(status), call));
  }
}

void check(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw std::runtime_error(fmt::format("cuBLAS: {}, in {}", cublasGetStatusString(status), call));
  }
}

cudnnHandle_t Libraries::cudnn() {
  if (!cudnn_) {
    cudnn_ = create<decltype(cudnn_)>([](auto* handle) { GSYN_CHECK(cudnnCreate(handle)); });
    GSYN_CHECK(cudnnSetStream(cudnn_.get(), stream_));
  }
  return cudnn_.get();
}

cublasHandle_t Libraries::cublas() {
  if (!cublas_) {
    cublas_ = create<decltype(cublas_)>([](auto* handle) { GSYN_CHECK(cublasCreate(handle)); });
    GSYN_CHECK(cublasSetStream(cublas_.get(), stream_));
  }
  return cublas_.get();
}

Mover Libraries::mover() const { return cuda::mover(stream_); }

}  // namespace gsyn::cuda
