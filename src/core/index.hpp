#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/host_device.hpp"

namespace gsyn {

using Index = std::int64_t;

inline constexpr int spatial_axes = 3;

/// A half-open range of indices.
struct Range {
  Index begin = 0;
  Index end = 0;

  GSYN_HOST_DEVICE Index size() const { return end > begin ? end - begin : 0; }
  bool operator==(const Range&) const = default;
};

/// One number per spatial axis: z, y, x. An axis that a layer lacks has extent 1.
using Spatial = std::array<Index, spatial_axes>;

/// One number per tensor axis, in NHWC order: batch, z, y, x, feature.
struct Dims {
  Index n = 0;
  Index z = 0;
  Index y = 0;
  Index x = 0;
  Index f = 0;

  static Dims of(Index n, const Spatial& space, Index f) { return {n, space[0], space[1], space[2], f}; }
  static Dims of(std::span<const Index> five) { return {five[0], five[1], five[2], five[3], five[4]}; }
  Spatial space() const { return {z, y, x}; }
  GSYN_HOST_DEVICE Index cells() const { return z * y * x; }
  GSYN_HOST_DEVICE Index per_sample() const { return cells() * f; }
  GSYN_HOST_DEVICE Index count() const { return n * per_sample(); }
  GSYN_HOST_DEVICE bool holds_cell(const Dims& at) const {
    return at.z >= 0 && at.z < z && at.y >= 0 && at.y < y && at.x >= 0 && at.x < x;
  }
  bool operator==(const Dims&) const = default;
};

GSYN_HOST_DEVICE constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
GSYN_HOST_DEVICE constexpr Index round_up(Index a, Index multiple) { return ceil_div(a, multiple) * multiple; }
/// The remainder in [0, b), also for a negative `a`.
GSYN_HOST_DEVICE constexpr Index floor_mod(Index a, Index b) { return a % b < 0 ? a % b + b : a % b; }

/// The position of element `flat` in a packed NHWC tensor.
GSYN_HOST_DEVICE inline Dims unravel(Index flat, const Dims& extent) {
  auto rest = static_cast<std::uint64_t>(flat);
  const auto take = [&rest](Index length) {
    if (length == 1) return Index{0};
    const std::uint64_t quotient = rest / static_cast<std::uint64_t>(length);
    const auto remainder = static_cast<Index>(rest - quotient * static_cast<std::uint64_t>(length));
    rest = quotient;
    return remainder;
  };
  Dims at;
  at.f = take(extent.f);
  at.x = take(extent.x);
  at.y = take(extent.y);
  at.z = take(extent.z);
  at.n = static_cast<Index>(rest);
  return at;
}

/// The number of float32 values in an array with these extents. Throws InputError, with the bytes needed, where no
/// machine could hold it, so that later index arithmetic cannot overflow.
Index checked_count(std::span<const Index> extents);

}  // namespace gsyn
