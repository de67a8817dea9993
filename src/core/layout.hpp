#pragma once

#include <type_traits>

#include "core/index.hpp"

namespace gsyn {

/// Where a tensor's elements lie in a buffer, counted in elements. Buffers start on a multiple of `alignment` bytes.
struct Layout {
  static constexpr Index alignment = 256;

  Dims extent;
  Dims stride;
  Index offset = 0;
  Index frame = 0;  ///< from one step of a block to the next; 0 where all its steps share one tensor

  static Layout nhwc(const Dims& extent);
  static Layout nchw(const Dims& extent);
  static Layout flat(Index count) { return nhwc({1, 1, 1, 1, count}); }

  GSYN_HOST_DEVICE Index at(const Dims& i) const {
    return offset + i.n * stride.n + i.z * stride.z + i.y * stride.y + i.x * stride.x + i.f * stride.f;
  }
  /// The box of `new_extent` that starts at `origin`. A negative origin reaches into a halo.
  Layout crop(const Dims& origin, const Dims& new_extent) const { return {new_extent, stride, at(origin), frame}; }
  GSYN_HOST_DEVICE Layout at_step(Index step) const { return {extent, stride, offset + step * frame, frame}; }
  Layout crop_space(const Spatial& origin, const Spatial& space) const;
  Layout crop_batch(Index first, Index count) const;
  /// Repeats each axis of extent 1 up to `new_extent`.
  Layout broadcast(const Dims& new_extent) const;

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
};

/// A layout over memory that someone else owns, on the host or on a device.
template <class T>
struct View {
  T* buffer = nullptr;
  Layout layout;

  GSYN_HOST_DEVICE T* data() const { return buffer + layout.offset; }
  GSYN_HOST_DEVICE auto& operator[](const Dims& i) const { return buffer[layout.at(i)]; }
  GSYN_HOST_DEVICE const Dims& extent() const { return layout.extent; }
  GSYN_HOST_DEVICE const Dims& stride() const { return layout.stride; }
  GSYN_HOST_DEVICE View at_step(Index step) const { return {buffer, layout.at_step(step)}; }
  View with(const Layout& other) const { return {buffer, other}; }
  template <class Const, class = std::enable_if_t<std::is_same_v<Const, const T>>>
  operator View<Const>() const {
    return {buffer, layout};
  }
};

}  // namespace gsyn
