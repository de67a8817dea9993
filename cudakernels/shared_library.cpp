#include "cudakernels/shared_library.hpp"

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
  return fmt::format("the GPU needs {}: install it from NVIDIA, or with pip install 'gsyn[cuda]'", library);
}

}  // namespace gsyn::cuda
