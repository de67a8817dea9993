#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <type_traits>

/// Throws unless a CUDA, cuDNN or cuBLAS call succeeds. libraries.hpp has the overloads for the last two.
#define GSYN_CHECK(call) ::gsyn::cuda::check((call), #call)

namespace gsyn::cuda {

void check(cudaError_t status, const char* call);

/// For destructors, which cannot throw: says on standard error that a release failed.
void report_release(int status) noexcept;

template <auto Destroy>
struct Destroyer {
  template <class Handle>
  void operator()(Handle handle) const noexcept {
    report_release(static_cast<int>(Destroy(handle)));
  }
};

template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

/// Owns the handle that `creator(&handle)` makes.
template <class Owner, class Creator>
Owner create(const Creator& creator) {
  typename Owner::pointer handle = nullptr;
  creator(&handle);
  return Owner(handle);
}

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;

Stream make_stream();
Event make_event(unsigned flags = cudaEventDisableTiming);

}  // namespace gsyn::cuda
