#include "cudakernels/cudnn_tensors.hpp"

#include <algorithm>
#include <limits>

namespace gsyn::cuda {
namespace {

constexpr Index largest_tensor = std::numeric_limits<int>::max();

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
  const auto in_cudnn_order = [this](const Dims& dims) {
    std::vector<int> numbers{static_cast<int>(dims.n), static_cast<int>(dims.f)};
    for (int axis = first_axis_; axis < spatial_axes; ++axis) numbers.push_back(static_cast<int>(dims.space()[axis]));
    return numbers;
  };
  // An axis of extent 1 can have any stride, and an odd one makes cuDNN take a packed tensor for a strided one.
  Dims stride = layout.stride;
  if (order == Staging::Order::nhwc && layout.has_packed_samples()) {
    stride = Layout::nhwc(layout.extent).stride;
    if (layout.extent.n > 1) stride.n = layout.stride.n;
  }
  auto tensor = create<TensorDescriptor>([](auto* made) { GSYN_CHECK(cudnnCreateTensorDescriptor(made)); });
  GSYN_CHECK(cudnnSetTensorNdDescriptor(tensor.get(), CUDNN_DATA_FLOAT, axes() + 2,
                                        in_cudnn_order(layout.extent).data(), in_cudnn_order(stride).data()));
  return tensor;
}

std::optional<Kernel> within_cudnn_limit(const Signature& signature, const Window& window, const Layout& wide,
                                         const Layout& narrow, const Planner& plan_slice) {
  const Dims padded = window.reach(wide.extent.space(), narrow.extent.space()).around(wide.extent);
  const Index largest_sample = std::max({wide.stride.n, narrow.stride.n, padded.per_sample()});
  return in_batch_slices(signature, largest_tensor / largest_sample, plan_slice);
}

}  // namespace gsyn::cuda
