#include "cudakernels/checks.hpp"

#include <fmt/core.h>

#include <exception>
#include <iostream>
#include <stdexcept>

namespace gsyn::cuda {

void check(cudaError_t status, const char* call) {
  if (status != cudaSuccess) throw std::runtime_error(fmt::format("CUDA: {}, in {}", cudaGetErrorString(status), call));
}

void report_release(int status) noexcept {
  // After a device fault every release fails, and the exception on its way names the cause.
  if (status != 0 && std::uncaught_exceptions() == 0) {
    std::cerr << "warning: releasing a GPU resource failed with status " << status << '\n';
  }
}

Stream make_stream() {
  return create<Stream>([](auto* stream) { GSYN_CHECK(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking)); });
}

Event make_event(unsigned flags) {
  return create<Event>([flags](auto* event) { GSYN_CHECK(cudaEventCreateWithFlags(event, flags)); });
}

}  // namespace gsyn::cuda
