// gsyn/function.hpp, for the package _torch.

#include "gsyn/function.hpp"

#include "bindings.hpp"

namespace gsyn::python {
namespace {

using Function = OfOneProcess<embed::Function>;
using OptionalInput = std::optional<ConstTensorView>;

}  // namespace

void bind_function(nb::module_& module) {
  using embed::HostArray;
  using Texts = std::vector<std::string>;
  const nb::call_guard<nb::gil_scoped_release> released;
  nb::class_<embed::FunctionArray>(module, "FunctionArray")
      .def(nb::init<std::string, std::string, std::int64_t, bool>());
  nb::class_<embed::FunctionInput>(module, "FunctionInput").def(nb::init<std::string, bool>());
  nb::class_<embed::FunctionDropout>(module, "FunctionDropout").def(nb::init<std::string, double, bool>());
  nb::class_<embed::FunctionOptions>(module, "FunctionOptions")
      .def(nb::init<Device, int, std::vector<embed::FunctionInput>, Texts, std::vector<embed::FunctionArray>,
                    std::vector<embed::FunctionDropout>, Texts>());
  nb::class_<HostArray::Folded>(module, "Folded")
      .def(nb::init<OptionalInput, OptionalInput, ConstTensorView, ConstTensorView, double>(), "scale"_a.none(),
           "shift"_a.none(), "mean"_a, "variance"_a, "epsilon"_a);
  nb::class_<HostArray>(module, "HostArray")
      .def(nb::init<std::optional<TensorView>, std::optional<HostArray::Folded>>(), "values"_a.none(),
           "folded"_a.none());
  nb::class_<Function>(module, "Function")
      .def(nb::init<const embed::Params&, const embed::FunctionOptions&>(), released)
      .def("bind", &Function::bind)
      .def(
          "forward",
          [](Function& function, const std::vector<ConstTensorView>& inputs, const std::vector<TensorView>& outputs,
             std::uintptr_t stream, bool tracks) { function.forward(inputs, outputs, as_stream(stream), tracks); },
          released)
      .def(
          "backward",
          [](Function& function, const std::vector<OptionalInput>& of_outputs, const std::vector<TensorView>& of_inputs,
             const TensorView& of_arrays,
             std::uintptr_t stream) { function.backward(of_outputs, of_inputs, of_arrays, as_stream(stream)); },
          released)
      .def("warnings", &Function::warnings);
}

}  // namespace gsyn::python
