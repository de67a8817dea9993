#pragma once

#include <cublas_v2.h>
#include <cudnn.h>

#include "compute/ops/staging.hpp"
#include "cudakernels/checks.hpp"
#include "cudakernels/shared_library.hpp"

namespace gsyn::cuda {

struct Cudnn : SharedLibrary {
  Cudnn();

  GSYN_LOADED(cudnnAddTensor);
  GSYN_LOADED(cudnnBatchNormalizationBackward);
  GSYN_LOADED(cudnnBatchNormalizationForwardInference);
  GSYN_LOADED(cudnnBatchNormalizationForwardTraining);
  GSYN_LOADED(cudnnConvolutionBackwardBias);
  GSYN_LOADED(cudnnConvolutionBackwardData);
  GSYN_LOADED(cudnnConvolutionBackwardFilter);
  GSYN_LOADED(cudnnConvolutionForward);
  GSYN_LOADED(cudnnCreate);
  GSYN_LOADED(cudnnCreateConvolutionDescriptor);
  GSYN_LOADED(cudnnCreateFilterDescriptor);
  GSYN_LOADED(cudnnCreateLRNDescriptor);
  GSYN_LOADED(cudnnCreatePoolingDescriptor);
  GSYN_LOADED(cudnnCreateTensorDescriptor);
  GSYN_LOADED(cudnnDestroy);
  GSYN_LOADED(cudnnDestroyConvolutionDescriptor);
  GSYN_LOADED(cudnnDestroyFilterDescriptor);
  GSYN_LOADED(cudnnDestroyLRNDescriptor);
  GSYN_LOADED(cudnnDestroyPoolingDescriptor);
  GSYN_LOADED(cudnnDestroyTensorDescriptor);
  GSYN_LOADED(cudnnGetConvolutionBackwardDataWorkspaceSize);
  GSYN_LOADED(cudnnGetConvolutionBackwardFilterWorkspaceSize);
  GSYN_LOADED(cudnnGetConvolutionForwardWorkspaceSize);
  GSYN_LOADED(cudnnGetErrorString);
  GSYN_LOADED(cudnnLRNCrossChannelBackward);
  GSYN_LOADED(cudnnLRNCrossChannelForward);
  GSYN_LOADED(cudnnPoolingBackward);
  GSYN_LOADED(cudnnPoolingForward);
  GSYN_LOADED(cudnnSetConvolutionGroupCount);
  GSYN_LOADED(cudnnSetConvolutionMathType);
  GSYN_LOADED(cudnnSetConvolutionNdDescriptor);
  GSYN_LOADED(cudnnSetFilterNdDescriptor);
  GSYN_LOADED(cudnnSetLRNDescriptor);
  GSYN_LOADED(cudnnSetPoolingNdDescriptor);
  GSYN_LOADED(cudnnSetStream);
  GSYN_LOADED(cudnnSetTensorNdDescriptor);
  GSYN_LOADED(cudnnTransformTensor);
};

struct Cublas : SharedLibrary {
  Cublas();

  GSYN_LOADED(cublasCreate);
  GSYN_LOADED(cublasDestroy);
  GSYN_LOADED(cublasGetStatusString);
  GSYN_LOADED(cublasSetMathMode);
  GSYN_LOADED(cublasSetStream);
  GSYN_LOADED(cublasSetWorkspace);
  GSYN_LOADED(cublasSgemm_64);
};

/// Each is loaded by its first call, which most models never make.
const Cudnn& cudnn_library();
const Cublas& cublas_library();

template <class Handle, auto Destroy>
cudnnStatus_t destroy_in_cudnn(Handle handle) {
  return (cudnn_library().*Destroy)(handle);
}
cublasStatus_t destroy_in_cublas(cublasHandle_t handle);

template <class Handle, auto Destroy>
using CudnnOwned = Owned<Handle, destroy_in_cudnn<Handle, Destroy>>;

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
  CudnnOwned<cudnnHandle_t, &Cudnn::cudnnDestroy> cudnn_;
  Owned<cublasHandle_t, destroy_in_cublas> cublas_;
};

}  // namespace gsyn::cuda
