#pragma once

// What cuDNN's convolution and pooling routes share.

#include <vector>

#include "cudakernels/libraries.hpp"

namespace gsyn::cuda {

using TensorDescriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

struct CudnnRoute {
  const char* name;
  Staging::Order order;
};

inline constexpr std::array cudnn_routes{CudnnRoute{"cudnn", Staging::Order::nhwc},
                                         CudnnRoute{"cudnn_nchw", Staging::Order::nchw}};

/// Whether cuDNN took a call. False where it does not support the arguments; any other failure throws.
bool accepted(cudnnStatus_t status, const char* call);
#define GSYN_ACCEPTED(call) ::gsyn::cuda::accepted((call), #call)

/// A window over a pair of tensors, in cuDNN's terms: two or three axes, and one padding for both ends of each.
class CudnnWindow {
 public:
  /// With `zero_padding`, any padding that cuDNN cannot express is written out as zeros. Without it, the last windows
  /// may overhang cuDNN's padding, which only pooling allows.
  CudnnWindow(const Window& window, const Layout& wide, const Dims& narrow, bool zero_padding);

  int axes() const { return spatial_axes - first_axis_; }
  std::vector<int> per_axis(Index WindowAxis::*number) const;
  /// The wide operand as cuDNN is to see it.
  const Framing& framing() const { return framing_; }
  TensorDescriptor describe(const Layout& layout, Staging::Order order) const;

 private:
  Window window_;
  Framing framing_;
  int first_axis_;
};

/// Plans for slices of the batch that stay within cuDNN's 2^31 − 1 elements a tensor.
std::optional<Kernel> within_cudnn_limit(const Signature& signature, const Window& window, const Layout& wide,
                                         const Layout& narrow, const Planner& plan_slice);

}  // namespace gsyn::cuda
