#include <omp.h>

#include <system_error>

#include "bindings.hpp"
#include "gsyn/libraries.hpp"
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
  // A forked child would wait for the calling thread's team for ever. Each process starts a new one when it needs it.
  // LLVM's OpenMP, which survives a fork, reports a failure here where it has no team.
  module.def("end_openmp_threads", [] { static_cast<void>(omp_pause_resource_all(omp_pause_soft)); });
  // The objects of threads that a fork or the exit has cut off are never freed, and nanobind would list them.
  module.def("allow_leaks", [] { nanobind::set_leak_warnings(false); });
  module.def("set_python_path", &gsyn::set_python_path);
  gsyn::python::bind_tensors(module);
  gsyn::python::bind_ops(module);
  gsyn::python::bind_simulation(module);
  gsyn::python::bind_function(module);
}
