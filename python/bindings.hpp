#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "gsyn/tensor.hpp"

namespace gsyn::python {

namespace nb = nanobind;
using namespace nb::literals;

/// It does not keep the array alive.
ConstTensorView view_of(const nb::ndarray<nb::ro>& array, Format format = Format::nhwc, bool batched = true);

void bind_tensors(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_simulation(nb::module_& module);

}  // namespace gsyn::python
