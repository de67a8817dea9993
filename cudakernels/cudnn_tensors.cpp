#include "cudakernels/cudnn_tensors.hpp"

#include <algorithm>

namespace gsyn::cuda {
namespace {

TensorDescriptor describe_axes(ElementType type, const std::vector<int>& extents, const std::vector<int>& strides) {
  auto tensor =
      create<TensorDescriptor>([](auto* made) { GSYN_CHECK(cudnn_library().cudnnCreateTensorDescriptor(made)); });
  GSYN_CHECK(cudnn_library().cudnnSetTensorNdDescriptor(
      tensor.get(), cudnn_type(type), static_cast<int>(extents.size()), extents.data(), strides.data()));
  return tensor;
}

std::vector<int> in_cudnn_order(const Dims& dims, int first_axis) {
  std::vector<int> numbers{static_cast<int>(dims.n), static_cast<int>(dims.f)};
  for (int axis = first_axis; axis < spatial_axes; ++axis) numbers.push_back(static_cast<int>(dims.space()[axis]));
  return numbers;
}

bool symmetric_padding_fits(const Window& window, const Spatial& cells, const Dims& narrow) {
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const WindowAxis& along = window.axes[axis];
    if (along.outputs_within(cells[axis] + 2 * along.padding) != narrow.space()[axis]) return false;
  }
  return true;
}

}  // namespace

bool accepted(cudnnStatus_t status, const char* call) {
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
  check(status, call);
  return true;
}

cudnnDataType_t cudnn_type(ElementType type) {
  return std::array{CUDNN_DATA_FLOAT, CUDNN_DATA_DOUBLE, CUDNN_DATA_HALF, CUDNN_DATA_BFLOAT16}.at(
      static_cast<std::size_t>(type));
}

TensorDescriptor describe_packed(const Layout& layout, Staging::Order order) {
  const Dims extent{layout.extent.n, 1, layout.extent.z * layout.extent.y, layout.extent.x, layout.extent.f};
  const Layout packed = order == Staging::Order::nchw ? Layout::nchw(extent) : Layout::nhwc(extent);
  return describe_axes(layout.type, in_cudnn_order(extent, 1), in_cudnn_order(packed.stride, 1));
}

TensorDescriptor describe_strided(const Layout& layout) {
  Dims stride = layout.stride;
  for (const auto axis : {&Dims::n, &Dims::z, &Dims::y, &Dims::x, &Dims::f}) {
    if (layout.extent.*axis == 1) stride.*axis = layout.span();
  }
  return describe_axes(layout.type, in_cudnn_order(layout.extent, 0), in_cudnn_order(stride, 0));
}

CudnnWindow::CudnnWindow(const Window& window, const Layout& wide, const Dims& narrow, bool zero_padding)
    : window_(window), framing_(Framing::trimmed(wide, window, narrow)) {
  if (zero_padding && !symmetric_padding_fits(window, framing_.covered, narrow)) {
    framing_ = Framing::padded(wide, window, narrow);
    window_ = window.unpadded();
  }
  const bool flat = framing_.space[0] == 1 && narrow.z == 1 && window.z().kernel == 1 && window_.z().padding == 0;
  first_axis_ = flat ? 1 : 0;
}

std::vector<int> CudnnWindow::per_axis(Index WindowAxis::*number) const {
  std::vector<int> numbers;
  for (int axis = first_axis_; axis < spatial_axes; ++axis) {
    numbers.push_back(static_cast<int>(window_.axes[axis].*number));
  }
  return numbers;
}

TensorDescriptor CudnnWindow::describe(const Layout& layout, Staging::Order order) const {
  // An axis of extent 1 can have any stride, and an odd one makes cuDNN take a packed tensor for a strided one.
  Dims stride = layout.stride;
  if (order == Staging::Order::nhwc && layout.has_packed_samples()) {
    stride = Layout::nhwc(layout.extent).stride;
    if (layout.extent.n > 1) stride.n = layout.stride.n;
  }
  if (order == Staging::Order::nchw) stride = Layout::nchw(layout.extent).stride;
  return describe_axes(layout.type, in_cudnn_order(layout.extent, first_axis_), in_cudnn_order(stride, first_axis_));
}

std::optional<Kernel> within_cudnn_limit(const Signature& signature, const Window& window, const Layout& wide,
                                         const Layout& narrow, const Planner& plan_slice) {
  const Dims padded = window.reach(wide.extent.space(), narrow.extent.space()).around(wide.extent);
  const Index largest_sample = std::max({wide.stride.n, narrow.stride.n, padded.per_sample()});
  return in_batch_slices(signature, largest_cudnn_tensor / largest_sample, plan_slice);
}

}  // namespace gsyn::cuda
