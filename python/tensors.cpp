// From Python's arrays to gsyn's views.

#include <array>

#include "bindings.hpp"

namespace gsyn::python {
namespace {

ElementType type_of(const nb::dlpack::dtype& found) {
  using Code = nb::dlpack::dtype_code;
  struct Known {
    Code code;
    int bits;
    ElementType type;
  };
  constexpr std::array<Known, 6> known{{{Code::Float, 32, ElementType::float32},
                                        {Code::Float, 64, ElementType::float64},
                                        {Code::Float, 16, ElementType::float16},
                                        {Code::Bfloat, 16, ElementType::bfloat16},
                                        {Code::Int, 8, ElementType::int8},
                                        {Code::Int, 32, ElementType::int32}}};
  for (const auto& [code, bits, type] : known) {
    if (found.code == static_cast<std::uint8_t>(code) && found.bits == bits && found.lanes == 1) return type;
  }
  throw nb::type_error("expected an array of float32, float64, float16, bfloat16, int8 or int32");
}

Device device_of(int kind) {
  if (kind == nb::device::cpu::value || kind == nb::device::cuda_host::value) return Device::cpu;
  if (kind == nb::device::cuda::value || kind == nb::device::cuda_managed::value) return Device::cuda;
  throw nb::type_error("expected an array on the CPU or on a CUDA device");
}

}  // namespace

ConstTensorView view_of(const nb::ndarray<nb::ro>& array, Format format, bool batched) {
  ConstTensorView view{array.data(), {{}, format, batched}, type_of(array.dtype()), device_of(array.device_type())};
  view.shape.extents.assign(array.shape_ptr(), array.shape_ptr() + array.ndim());
  std::int64_t packed = 1;
  for (std::size_t axis = array.ndim(); axis-- > 0; packed *= view.shape.extents[axis]) {
    if (array.shape(axis) > 1 && array.stride(axis) != packed)
      view.strides.assign(array.stride_ptr(), array.stride_ptr() + array.ndim());
  }
  return view;
}

void bind_tensors(nb::module_& module) {
  nb::enum_<Device>(module, "Device").value("cpu", Device::cpu).value("cuda", Device::cuda);
  nb::enum_<Format>(module, "Format").value("nhwc", Format::nhwc).value("nchw", Format::nchw);
  nb::class_<TensorShape>(module, "Shape")
      .def(nb::init<Extents, Format, bool>())
      .def_ro("extents", &TensorShape::extents);
  // Nothing is converted, so the array that each keeps alive owns the memory.
  nb::class_<ConstTensorView>(module, "Input")
      .def(
          "__init__",
          [](ConstTensorView* self, const nb::ndarray<nb::ro>& array, Format format, bool batched) {
            new (self) ConstTensorView(view_of(array, format, batched));
          },
          "array"_a.noconvert(), "format"_a, "batched"_a, nb::keep_alive<1, 2>())
      .def_ro("shape", &ConstTensorView::shape)
      .def_ro("device", &ConstTensorView::device);
  nb::class_<TensorView>(module, "Output")
      .def(
          "__init__",
          [](TensorView* self, const nb::ndarray<>& array, Format format, bool batched) {
            const ConstTensorView view = view_of(nb::ndarray<nb::ro>(array), format, batched);
            new (self) TensorView{array.data(), view.shape, view.type, view.device, view.strides};
          },
          "array"_a.noconvert(), "format"_a, "batched"_a, nb::keep_alive<1, 2>());
}

}  // namespace gsyn::python
