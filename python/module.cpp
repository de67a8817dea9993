#include <system_error>

#include "bindings.hpp"
#include "gsyn/version.hpp"

NB_MODULE(_core, module) {
  module.attr("version") = gsyn::version;
  // nanobind itself makes std::invalid_argument a ValueError, and most others a RuntimeError.
  nanobind::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const std::system_error& error) {
      PyErr_SetString(PyExc_OSError, error.what());
    }
  });
  gsyn::python::bind_tensors(module);
  gsyn::python::bind_ops(module);
  gsyn::python::bind_simulation(module);
}
