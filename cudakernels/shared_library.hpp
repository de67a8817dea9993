#pragma once

#include <string>

#define GSYN_SYMBOL(name) #name
/// Declares a member that points to the library's function of the same name, or of the name that its header maps it to.
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name
#define GSYN_LOADED(name) decltype(&::name) name = reinterpret_cast<decltype(&::name)>(find(GSYN_SYMBOL(name)))

namespace gsyn::cuda {

/// One of NVIDIA's libraries, loaded when it is first needed. It is never unloaded, since it keeps threads and state.
class SharedLibrary {
 protected:
  /// Throws DeviceUnavailable, with `advice`, if neither a wheel nor the system has it.
  SharedLibrary(const std::string& soname, const std::string& advice);

  void* find(const char* name) const;

 private:
  std::string soname_;
  void* handle_;
};

/// What to do without a library that the extra `cuda` brings.
std::string advice_to_install(const std::string& library);

}  // namespace gsyn::cuda
