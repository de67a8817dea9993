#pragma once

#include <concepts>
#include <cstdint>
#include <vector>

#include "gsyn/types.hpp"

namespace gsyn {

using Extents = std::vector<std::int64_t>;

/// Whether the features come after the spatial axes or before them.
enum class Format { nhwc, nchw };

/// A batch axis if `batched`, up to three spatial axes, and the features. A single extent is always the features.
struct TensorShape {
  Extents extents{};  ///< in the order of the format
  Format format = Format::nhwc;
  bool batched = true;

  std::int64_t count() const;
  bool operator==(const TensorShape&) const = default;
};

/// Memory that the caller owns. Use TensorView or ConstTensorView.
template <class Data>
struct BasicTensorView {
  Data* data = nullptr;
  TensorShape shape{};
  ElementType type = ElementType::float32;
  Device device = Device::cpu;
  Extents strides{};  ///< in elements, one for each extent; empty for a tensor without gaps

  /// The same memory without a halo. Each list has one number for all spatial axes, or one for each.
  BasicTensorView crop(const Extents& before, const Extents& after) const;

  // A template, since nvcc warns of a conversion to the same type.
  template <std::same_as<const void> Const>
  operator BasicTensorView<Const>() const {
    return {data, shape, type, device, strides};
  }
};

using TensorView = BasicTensorView<void>;
using ConstTensorView = BasicTensorView<const void>;

}  // namespace gsyn
