#include <stdexcept>

#include "cudakernels/checks.hpp"
#include "cudakernels/jit/jit_kernel.hpp"
#include "cudakernels/trial.hpp"
#include "gsyn/types.hpp"

namespace gsyn::cuda {
namespace {

__global__ void do_nothing() {}

bool is_refusal_of_code(cudaError_t status) {
  return status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion ||
         status == cudaErrorInvalidPtx || status == cudaErrorInvalidKernelImage ||
         status == cudaErrorInvalidDeviceFunction || status == cudaErrorJitCompilerNotFound ||
         status == cudaErrorJitCompilationDisabled;
}

}  // namespace

void try_built_kernels(const std::string& card) {
  cudaFuncAttributes attributes{};
  const cudaError_t status = cudaFuncGetAttributes(&attributes, do_nothing);
  if (!is_refusal_of_code(status)) return check(status, "loading a kernel");
  static_cast<void>(cudaGetLastError());  // A later launch would report it again.
  throw DeviceUnavailable("the driver cannot run this gsyn's kernels on " + card + ": " + cudaGetErrorString(status) +
                          "; update the driver, or build gsyn on this machine");
}

void try_compiled_kernels(const Card& card) {
  load_compiler();
  try {
    JitKernel(card, {"", "__global__ void do_nothing() {}", "do_nothing"})({1, 1}, {});
    GSYN_CHECK(cudaStreamSynchronize(card.stream));
  } catch (const std::runtime_error& error) {
    throw DeviceUnavailable(std::string("the driver cannot run what NVRTC compiles: ") + error.what());
  }
}

}  // namespace gsyn::cuda
