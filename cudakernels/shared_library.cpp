#include "cudakernels/shared_library.hpp"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <stdexcept>

#include "cudakernels/nvidia_wheels.hpp"
#include "gsyn/types.hpp"

namespace gsyn::cuda {
namespace {

void* open_library(const std::string& soname, const std::string& advice) {
  load_from_wheel(soname);
  void* handle = dlopen(soname.c_str(), RTLD_NOW);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): each thread has its own message
  if (handle == nullptr) throw DeviceUnavailable(fmt::format("{} ({})", advice, dlerror()));
  return handle;
}

}  // namespace

SharedLibrary::SharedLibrary(const std::string& soname, const std::string& advice)
    : soname_(soname), handle_(open_library(soname, advice)) {}

void* SharedLibrary::find(const char* name) const {
  void* found = dlsym(handle_, name);
  if (found == nullptr) throw DeviceUnavailable(fmt::format("{} is too old: it has no {}", soname_, name));
  return found;
}

std::string advice_to_install(const std::string& library) {
  constexpr int major = CUDART_VERSION / 1000;
  constexpr int major_of_extra = 13;
  return fmt::format("the GPU needs {} for CUDA {}: install it from NVIDIA{}", library, major,
                     major == major_of_extra ? ", or with pip install 'gsyn[cuda]'" : "");
}

}  // namespace gsyn::cuda
