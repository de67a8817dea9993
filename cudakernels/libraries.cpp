#include "cudakernels/libraries.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "cudakernels/kernels.hpp"

namespace gsyn::cuda {

Cudnn::Cudnn() : SharedLibrary(fmt::format("libcudnn.so.{}", CUDNN_MAJOR), advice_to_install("cuDNN")) {}

Cublas::Cublas() : SharedLibrary(fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR), advice_to_install("cuBLAS")) {}

const Cudnn& cudnn_library() {
  static const Cudnn loaded;
  return loaded;
}

const Cublas& cublas_library() {
  static const Cublas loaded;
  return loaded;
}

cublasStatus_t destroy_in_cublas(cublasHandle_t handle) { return cublas_library().cublasDestroy(handle); }

void check(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS) {
    throw std::runtime_error(fmt::format("cuDNN: {}, in {}", cudnn_library().cudnnGetErrorString(status), call));
  }
}

void check(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw std::runtime_error(fmt::format("cuBLAS: {}, in {}", cublas_library().cublasGetStatusString(status), call));
  }
}

cudnnHandle_t Libraries::cudnn() {
  if (!cudnn_) {
    cudnn_ = create<decltype(cudnn_)>([](auto* handle) { GSYN_CHECK(cudnn_library().cudnnCreate(handle)); });
    GSYN_CHECK(cudnn_library().cudnnSetStream(cudnn_.get(), stream_));
  }
  return cudnn_.get();
}

cublasHandle_t Libraries::cublas() {
  if (!cublas_) {
    cublas_ = create<decltype(cublas_)>([](auto* handle) { GSYN_CHECK(cublas_library().cublasCreate(handle)); });
    GSYN_CHECK(cublas_library().cublasSetStream(cublas_.get(), stream_));
  }
  return cublas_.get();
}

Mover Libraries::mover() const { return cuda::mover(stream_); }

}  // namespace gsyn::cuda
