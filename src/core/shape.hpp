#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/index.hpp"

namespace gsyn {

inline constexpr std::array<std::string_view, spatial_axes> axis_names{"depth", "height", "width"};

/// A layer's grid of neurons. It uses the last `rank` spatial axes. One of rank 0 may count its neurons along x instead
/// of as features, so that tiles can cut it.
struct Shape {
  int rank = 0;
  Spatial space{1, 1, 1};
  Index features = 1;

  /// From the extents as users write them, features last.
  static Shape of(std::span<const Index> extents);
  std::vector<Index> extents() const;
  /// The same in PyTorch's order.
  std::vector<Index> features_first() const;
  std::string text() const;

  int first_axis() const { return spatial_axes - rank; }
  Index cells() const { return space[0] * space[1] * space[2]; }
  Index neurons() const { return cells() * features; }
  /// The number of a neuron, from its place in an array with the features first, and the reverse.
  Index neuron_at(Index place) const { return place % cells() * features + place / cells(); }
  Index place_of(Index neuron) const { return neuron % features * cells() + neuron / features; }
  Dims batched(Index batch) const { return Dims::of(batch, space, features); }
  bool operator==(const Shape&) const = default;
};

}  // namespace gsyn
