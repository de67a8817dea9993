#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <array>

#include "gsyn/tensor.hpp"

namespace gsyn::python {

namespace nb = nanobind;
using namespace nb::literals;

/// A T that only the process that made it destroys. A forked child lacks its threads and its GPU, and must leave its
/// files alone.
template <class T>
class OfOneProcess : public T {
 public:
  using T::T;
  OfOneProcess(const OfOneProcess&) = delete;
  OfOneProcess& operator=(const OfOneProcess&) = delete;
  ~OfOneProcess() {
    // What is moved here is never destroyed.
    alignas(T) std::array<std::byte, sizeof(T)> abandoned{};
    if (getpid() != maker_) new (abandoned.data()) T(std::move(*this));
  }

 private:
  pid_t maker_ = getpid();
};

/// Python has a cudaStream_t as a number.
inline void* as_stream(std::uintptr_t stream) {
  return reinterpret_cast<void*>(stream);  // NOLINT(performance-no-int-to-ptr)
}

/// It does not keep the array alive.
ConstTensorView view_of(const nb::ndarray<nb::ro>& array, Format format = Format::nhwc, bool batched = true);

void bind_tensors(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_simulation(nb::module_& module);
void bind_function(nb::module_& module);

}  // namespace gsyn::python
