#pragma once

#include <string_view>

#include "compute/ops/packed.hpp"

namespace gsyn {

/// One matrix for each batch element and head. A row is a cell, and the heads take turns at `width` features.
struct HeadMatrices {
  Index first_feature = 0;
  Index width = 1;
  bool transposed = false;
  ValueType packed{};  ///< real where the operand has floats

  HeadMatrices turned() const { return {first_feature, width, !transposed, packed}; }
  GSYN_HOST_DEVICE Index columns(const Dims& extent) const { return transposed ? extent.cells() : width; }

  /// The place of a cell's first feature of this head.
  GSYN_HOST_DEVICE Index start(const Layout& layout, Index element, Index head, Index cell) const {
    const Dims& extent = layout.extent;
    const Index line = cell / extent.x;
    return layout.at({element, line / extent.y, line % extent.y, cell % extent.x, first_feature + head * width});
  }
  /// A packed value is its count.
  GSYN_HOST_DEVICE float read(const void* buffer, Index place) const {
    if (packed.is_real()) return static_cast<const float*>(buffer)[place];
    return static_cast<float>(PackedReader{static_cast<const std::uint32_t*>(buffer), packed.packing()}.count(place));
  }
  double unit() const { return packed.is_real() ? 1 : packed.unit; }
};

/// Multiplies the matrices of its two inputs. It leaves the output's other features as they are.
struct Product {
  static constexpr std::string_view name = "product";

  Index heads = 1;
  HeadMatrices first{};
  HeadMatrices second{};
  HeadMatrices result{};

  /// Whether the gradient of that factor takes the result's gradient as its first input, and the other factor second.
  bool gradient_comes_first(bool of_second) const { return of_second ? second.transposed : !first.transposed; }

  Product gradient(bool of_second) const {
    const HeadMatrices& own = of_second ? second : first;
    const HeadMatrices& given = of_second ? first : second;
    const HeadMatrices other = own.transposed ? given : given.turned();
    const HeadMatrices arriving = own.transposed ? result.turned() : result;
    const HeadMatrices written{own.first_feature, own.width};
    return gradient_comes_first(of_second) ? Product{heads, arriving, other, written}
                                           : Product{heads, other, arriving, written};
  }

  void describe(OpTraits& traits) const;
};

}  // namespace gsyn
