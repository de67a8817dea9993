#pragma once

// What cuDNN's routes share.

#include <vector>

#include "cudakernels/libraries.hpp"

namespace gsyn::cuda {

using TensorDescriptor = CudnnOwned<cudnnTensorDescriptor_t, &Cudnn::cudnnDestroyTensorDescriptor>;

struct CudnnRoute {
  const char* name;
  Staging::Order order;
};

inline constexpr std::array cudnn_routes{CudnnRoute{"cudnn", Staging::Order::nhwc},
                                         CudnnRoute{"cudnn_nchw", Staging::Order::nchw}};

/// Whether cuDNN took a call. False where it does not support the arguments; any other failure throws.
bool accepted(cudnnStatus_t status, const char* call);
#define GSYN_ACCEPTED(call) ::gsyn::cuda::accepted((call), #call)

inline constexpr Index largest_cudnn_tensor = std::numeric_limits<int>::max();

/// For a floating type.
cudnnDataType_t cudnn_type(ElementType type);

/// A tensor of this extent and type, packed in `order`, for a call that treats all cells alike.
TensorDescriptor describe_packed(const Layout& layout, Staging::Order order);
TensorDescriptor describe_strided(const Layout& layout);

/// A blend as cuDNN takes it: doubles for double tensors, and floats for any other.
class Factors {
 public:
  Factors(Blend blend, ElementType type)
      : doubles_(blend), floats_(blend), are_doubles_(type == ElementType::float64) {}

  const void* alpha() const { return are_doubles_ ? static_cast<const void*>(&doubles_.alpha) : &floats_.alpha; }
  const void* beta() const { return are_doubles_ ? static_cast<const void*>(&doubles_.beta) : &floats_.beta; }

 private:
  Blend doubles_;
  BlendIn<float> floats_;
  bool are_doubles_;
};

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
