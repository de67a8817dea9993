// gsyn/simulation.hpp, for simulation.py.

#include "gsyn/simulation.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include "bindings.hpp"

namespace gsyn::python {
namespace {

using Simulation = OfOneProcess<embed::Simulation>;
using Floats = nb::ndarray<nb::numpy, float>;
using Packed = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using Check = nb::typed<nb::callable, void()>;

template <class T>
nb::capsule owner_of(std::unique_ptr<T> value) {
  nb::capsule owner(value.get(), [](void* owned) noexcept { delete static_cast<T*>(owned); });
  static_cast<void>(value.release());  // NOLINT(bugprone-unused-return-value): the capsule has it now
  return owner;
}

Floats as_array(embed::Values given) {
  auto values = std::make_unique<embed::Values>(std::move(given));
  const std::vector<std::size_t> shape(values->shape.begin(), values->shape.end());
  float* data = values->data.data();
  return {data, shape.size(), shape.data(), owner_of(std::move(values))};
}

Floats read(Simulation& simulation, const std::string& part, const std::string& variable) {
  embed::Values values;
  {
    const nb::gil_scoped_release released;
    values = simulation.read(part, variable);
  }
  return as_array(std::move(values));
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
std::function<bool()> stopping_on(const Check& check) {
  return [&check] {
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    check();
    return false;
  };
}

void step(Simulation& simulation, std::int64_t count, const Check& check) {
  const nb::gil_scoped_release released;
  simulation.step(count, stopping_on(check));
}

std::vector<Floats> call(Simulation& simulation, const std::vector<std::pair<std::string, Packed>>& arrays,
                         const std::vector<std::pair<std::string, std::string>>& outputs, bool batch_first,
                         std::optional<Format> format, bool reset, const Check& check) {
  std::vector<embed::Sequences> inputs;
  for (const auto& [layer, array] : arrays) {
    embed::Sequences& input = inputs.emplace_back(embed::Sequences{
        static_cast<const float*>(array.data()), {array.shape_ptr(), array.shape_ptr() + array.ndim()}, layer});
    if (array.dtype() == nb::dtype<float>()) continue;
    if (array.dtype() != nb::dtype<std::uint8_t>()) throw nb::type_error("expected an array of float32 or uint8");
    input.data = static_cast<const std::uint8_t*>(array.data());
  }
  embed::SequenceOptions options{{}, batch_first, format, reset};
  for (const auto& [layer, variable] : outputs) options.outputs.push_back({layer, variable});
  std::vector<embed::Values> results;
  {
    const nb::gil_scoped_release released;
    results = simulation(inputs, options, stopping_on(check));
  }
  std::vector<Floats> returned;
  returned.reserve(results.size());
  for (embed::Values& values : results) returned.push_back(as_array(std::move(values)));
  return returned;
}

// gsyn keeps the array itself, and may let go of it on any thread.
embed::Bytes bytes_of(const Packed& array) { return {{std::make_shared<Packed>(array), array.data()}, array.nbytes()}; }

// For texts with paths, which need not be UTF-8.
nb::bytes as_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }
std::string as_text(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::bytes report_html(const std::string& report, const nb::bytes& params, const std::optional<nb::bytes>& output) {
  const std::string resolved = as_text(params);
  const std::optional<std::string> folder = output ? std::optional(as_text(*output)) : std::nullopt;
  std::string page;
  {
    const nb::gil_scoped_release released;
    page = Simulation::report_html(report, resolved, folder);
  }
  return as_bytes(page);
}

}  // namespace

void bind_simulation(nb::module_& module) {
  using Texts = std::vector<std::string>;
  using Text = std::optional<std::string>;
  const nb::call_guard<nb::gil_scoped_release> released;
  nb::class_<embed::Params>(module, "Params")
      .def(nb::init<std::string, Text, Texts, Texts, std::string>())
      .def("add_array", [](embed::Params& params, const std::string& name,
                           const Packed& contents) { params.arrays[name] = bytes_of(contents); })
      .def_rw("nir", &embed::Params::nir);
  nb::class_<embed::SimulationOptions>(module, "SimulationOptions")
      .def("__init__", [](embed::SimulationOptions* self, const std::string& device, const std::string& route,
                          int threads, const Text& output, const std::optional<Texts>& readable, std::uintptr_t stream,
                          bool train, bool resume) {
        new (self) embed::SimulationOptions{device, route, threads, output, readable, as_stream(stream), train, resume};
      });
  nb::class_<Simulation>(module, "Simulation")
      .def(nb::init<const embed::Params&, const embed::SimulationOptions&>(), released)
      .def("step", step)
      .def("call", call, "arrays"_a, "outputs"_a, "batch_first"_a, "format"_a.none(), "reset"_a, "check"_a)
      .def("reset", &Simulation::reset, released)
      .def("save_checkpoint", &Simulation::save_checkpoint, released)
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
      .def("resolved_params", [](const Simulation& simulation) { return as_bytes(simulation.resolved_params()); })
      .def("progress",
           [](const Simulation& simulation) {
             const embed::Progress progress = simulation.progress();
             return std::pair(progress.steps, progress.figures);
           })
      .def("record_axes",
           [](const Simulation& simulation, const std::string& probe) {
             embed::RecordAxes axes = simulation.record_axes(probe);
             return std::pair(axes.period, std::move(axes.neurons));
           })
      .def_static("report_html", report_html, "report"_a, "params"_a, "output"_a.none())
      .def_static("network_html",
                  [](const std::string& report, const nb::bytes& params) {
                    return Simulation::network_html(report, as_text(params));
                  })
      .def("close", &Simulation::close, released);
}

}  // namespace gsyn::python
