#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

/// Declares a member that points to the library's function of the same name.
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name
#define GSYN_LOADED(name) decltype(&::name) name = reinterpret_cast<decltype(&::name)>(find(#name))

namespace gsyn::cuda {

/// One of NVIDIA's libraries, loaded when it is first needed. It is never unloaded, since it keeps threads and state.
class SharedLibrary {
 protected:
  SharedLibrary(const std::string& file, const std::string& advice)
      : file_(file), handle_(dlopen(file.c_str(), RTLD_NOW)) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): each thread has its own message
    if (handle_ == nullptr) throw std::runtime_error(advice + ": " + dlerror());
  }

  void* find(const char* name) const {
    void* found = dlsym(handle_, name);
    if (found == nullptr) throw std::runtime_error(file_ + " is too old: it has no " + name);
    return found;
  }

 private:
  std::string file_;
  void* handle_;
};

}  // namespace gsyn::cuda
