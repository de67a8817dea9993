#pragma once

#include <cstddef>
#include <type_traits>

#include "core/element.hpp"

namespace gsyn {

/// Where a tensor's elements lie in a buffer, counted in elements. The engine's buffers start on a multiple of
/// `alignment` bytes, and any buffer on a multiple of `vector_bytes`.
struct Layout {
  static constexpr Index alignment = 256;
  static constexpr Index vector_bytes = 16;

  Dims extent;
  Dims stride;
  Index offset = 0;
  Index frame = 0;  ///< from one step of a block to the next; 0 where all its steps share one tensor
  ElementType type = ElementType::float32;

  static Layout nhwc(const Dims& extent, ElementType type = ElementType::float32);
  static Layout nchw(const Dims& extent, ElementType type = ElementType::float32);
  static Layout flat(Index count) { return nhwc({1, 1, 1, 1, count}); }

  GSYN_HOST_DEVICE Index at(const Dims& i) const {
    return offset + i.n * stride.n + i.z * stride.z + i.y * stride.y + i.x * stride.x + i.f * stride.f;
  }
  /// The box of `new_extent` that starts at `origin`. A negative origin reaches into a halo.
  Layout crop(const Dims& origin, const Dims& new_extent) const {
    return {new_extent, stride, at(origin), frame, type};
  }
  GSYN_HOST_DEVICE Layout at_step(Index step) const { return {extent, stride, offset + step * frame, frame, type}; }
  Layout crop_space(const Spatial& origin, const Spatial& space) const;
  Layout crop_batch(Index first, Index count) const;
  /// With each spatial axis running backwards.
  Layout mirrored() const {
    const Dims last{0, extent.z - 1, extent.y - 1, extent.x - 1, 0};
    return {extent, {stride.n, -stride.z, -stride.y, -stride.x, stride.f}, at(last), frame, type};
  }
  /// Repeats each axis of extent 1 up to `new_extent`.
  Layout broadcast(const Dims& new_extent) const;

  /// Whether it describes an operand. An absent one has no elements.
  bool present() const { return extent.count() > 0; }
  /// Of its elements, without the gaps.
  Index bytes() const { return extent.count() * element_bytes(type); }
  bool is_aligned() const { return offset * element_bytes(type) % vector_bytes == 0; }
  /// Whether neighbours in memory are neighbouring cells, as in NCHW, and not features.
  bool is_planar() const;
  /// The elements from the first to the last, gaps included.
  Index span() const;
  /// Whether each sample is NHWC without gaps. There may be gaps between samples.
  bool has_packed_samples() const;
  bool is_nhwc() const;
  bool is_nchw() const;
  /// Whether each row of width × features elements is contiguous.
  bool has_packed_rows() const;
  /// Whether every cell's features are contiguous, and come in aligned groups of `width`.
  bool has_feature_vectors(Index width) const;
  bool operator==(const Layout&) const = default;
};

/// For work that treats all cells alike: joins y, z and the batch to x, as far as every one of the layouts allows.
/// Cells keep their order.
void merge_cells(std::initializer_list<Layout*> layouts);

/// A layout over memory that someone else owns, on the host or on a device.
template <class T>
struct View {
  T* buffer = nullptr;
  Layout layout;

  GSYN_HOST_DEVICE T* data() const {
    if constexpr (std::is_void_v<T>) {
      using Byte = std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>;
      return static_cast<Byte*>(buffer) + layout.offset * element_bytes(layout.type);
    } else {
      return buffer + layout.offset;
    }
  }
  GSYN_HOST_DEVICE auto& operator[](const Dims& i) const { return buffer[layout.at(i)]; }
  GSYN_HOST_DEVICE const Dims& extent() const { return layout.extent; }
  GSYN_HOST_DEVICE const Dims& stride() const { return layout.stride; }
  GSYN_HOST_DEVICE View at_step(Index step) const { return {buffer, layout.at_step(step)}; }
  View with(const Layout& other) const { return {buffer, other}; }
  /// From a view of void to one of the layout's type.
  template <class Element>
  GSYN_HOST_DEVICE auto as() const {
    using Typed = std::conditional_t<std::is_const_v<T>, const Element, Element>;
    return View<Typed>{static_cast<Typed*>(buffer), layout};
  }
  template <class Other>
  requires(!std::is_same_v<T, Other> && std::is_convertible_v<T*, Other*>) operator View<Other>() const {
    return {buffer, layout};
  }
};

}  // namespace gsyn
