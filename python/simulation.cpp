// gsyn/simulation.hpp, for simulation.py.

#include "gsyn/simulation.hpp"

#include "bindings.hpp"

namespace gsyn::python {
namespace {

using Simulation = OfOneProcess<embed::Simulation>;

template <class T>
nb::capsule owner_of(std::unique_ptr<T> value) {
  nb::capsule owner(value.get(), [](void* owned) noexcept { delete static_cast<T*>(owned); });
  static_cast<void>(value.release());  // NOLINT(bugprone-unused-return-value): the capsule has it now
  return owner;
}

nb::ndarray<nb::numpy, float> read(Simulation& simulation, const std::string& part, const std::string& variable) {
  auto values = std::make_unique<embed::Values>();
  {
    const nb::gil_scoped_release released;
    *values = simulation.read(part, variable);
  }
  const std::vector<std::size_t> shape(values->shape.begin(), values->shape.end());
  float* data = values->data.data();
  return {data, shape.size(), shape.data(), owner_of(std::move(values))};
}

nb::ndarray<nb::numpy, double> synapses(Simulation& simulation, const std::string& connection) {
  auto rows = std::make_unique<std::vector<double>>();
  {
    const nb::gil_scoped_release released;
    *rows = simulation.synapses(connection);
  }
  const std::array<std::size_t, 2> shape{rows->size() / 4, 4};
  double* data = rows->data();
  return {data, shape.size(), shape.data(), owner_of(std::move(rows))};
}

template <class Float>
nb::object shared(const embed::Array& array) {
  const std::vector<std::size_t> shape(array.shape.begin(), array.shape.end());
  const int device = array.device == Device::cuda ? nb::device::cuda::value : nb::device::cpu::value;
  return nb::ndarray<nb::array_api, Float>(array.data.get(), shape.size(), shape.data(),
                                           owner_of(std::make_unique<std::shared_ptr<float>>(array.data)),
                                           array.strides.data(), nb::dtype<float>(), device, array.card)
      .cast(nb::rv_policy::reference);
}

// An exception of `check`, or of a signal handler, stops it between two steps.
void step(Simulation& simulation, std::int64_t count, const nb::typed<nb::callable, void()>& check) {
  const nb::gil_scoped_release released;
  simulation.step(count, [&check] {
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    check();
    return false;
  });
}

}  // namespace

void bind_simulation(nb::module_& module) {
  using Texts = std::vector<std::string>;
  using Text = std::optional<std::string>;
  const nb::call_guard<nb::gil_scoped_release> released;
  nb::class_<embed::Params>(module, "Params").def(nb::init<std::string, Text, Texts, Texts, std::string>());
  nb::class_<embed::SimulationOptions>(module, "SimulationOptions")
      .def("__init__",
           [](embed::SimulationOptions* self, const std::string& device, const std::string& route, int threads,
              const Text& output, const std::optional<Texts>& readable, std::uintptr_t stream) {
             void* address = reinterpret_cast<void*>(stream);  // NOLINT(performance-no-int-to-ptr)
             new (self) embed::SimulationOptions{device, route, threads, output, readable, address};
           });
  nb::class_<Simulation>(module, "Simulation")
      .def(nb::init<const embed::Params&, const embed::SimulationOptions&>(), released)
      .def("step", step)
      .def("steps_done", &Simulation::steps_done)
      .def("steps_planned", &Simulation::steps_planned)
      .def("read", read)
      .def("synapses", synapses)
      .def("write", &Simulation::write, released)
      .def("view",
           [](Simulation& simulation, const std::string& part, const std::string& variable) {
             const embed::Array array = simulation.view(part, variable);
             return array.writable ? shared<float>(array) : shared<const float>(array);
           })
      .def("device", &Simulation::device)
      .def("warnings", &Simulation::warnings)
      .def("report", &Simulation::report)
      .def("close", &Simulation::close, released);
}

}  // namespace gsyn::python
