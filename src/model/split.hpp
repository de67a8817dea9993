#pragma once

// How ranks share out the batch and the cells of each layer.

#include <bitset>
#include <string>

#include "compute/ops/window_cut.hpp"
#include "core/box.hpp"

namespace gsyn {

/// The batch, and then the spatial axes.
inline constexpr int split_axes = 1 + spatial_axes;
inline constexpr std::array split_axis_names{"batch", "z", "y", "x"};
using SplitAxes = std::bitset<split_axes>;
inline constexpr SplitAxes batch_axis{1};
using RankGrid = std::array<Index, split_axes>;

/// Part `i` of `parts` nearly equal ones.
inline Range share_of(Index length, Index parts, Index i) { return {length * i / parts, length * (i + 1) / parts}; }

struct Split {
  RankGrid parts{1, 1, 1, 1};

  Index tiles() const { return parts[1] * parts[2] * parts[3]; }
  Index ranks() const { return parts[0] * tiles(); }
  /// The axes that have several parts.
  SplitAxes divided() const;
  /// "batch=2,y=2"
  std::string text() const;
};

/// A box of cells for each tile. Along an axis it depends only on the tile's place along that axis.
struct Partition {
  std::array<std::vector<Range>, spatial_axes> ranges;

  /// The same cells for all.
  static Partition same(const Split& split, const Spatial& space, const Halo& halo = {});
  /// The smallest that holds both.
  Partition merged(const Partition& other) const;
  /// The axes along which its boxes differ.
  SplitAxes cut() const;
  bool operator==(const Partition&) const = default;
};

/// One rank's place in a split.
struct RankCoords {
  Split split;
  RankGrid at{};

  static RankCoords of(const Split& split, Index rank);
  /// The ranks that differ from this one only along `axes`: how many there are, and which of them it is.
  Index count(SplitAxes axes) const;
  Index index(SplitAxes axes) const;
  Index rank() const { return index(~SplitAxes{}); }
  /// Whether it is the first of the ranks that hold the same values of an array that differs along `distinct`.
  bool is_owner(SplitAxes distinct) const { return index(~distinct) == 0; }
  Cells cells(const Partition& partition) const;
};

/// The halo that leads from `tile` to `box`. It is negative where the box leaves cells out.
Halo halo_between(const Cells& tile, const Cells& box);

/// How a layer is shared out. Along an axis with fewer cells than parts, every rank holds all of them.
struct LayerTiles {
  Spatial whole{};
  Partition partition;
  SplitAxes cut;  ///< the spatial axes along which ranks hold different cells
};

/// A rank's slice of weights, as a box of an array in the order of the op's layout.
struct WeightSlice {
  SplitAxes cut;
  Layout whole;  ///< as the op on one rank would take them
  Dims axes{};
  Dims corner{};
  Dims extent{};
};

/// How a connection is shared out. Cells beyond a layer's edge are those of its border.
struct ConnectionTiles {
  Cells view{};       ///< what one rank on its own would read
  Partition reads;    ///< of the pre layer
  Partition writes;   ///< of the post layer
  SplitAxes partial;  ///< the axes along which the ranks' results add up; along the others each is complete
  /// Whether the result goes to a buffer of its own on every rank, and is folded into the channel from there.
  bool has_partial_sums = false;
  Halo partial_sums;
  /// The axes along which ranks see different synapses of the same weights, or different values of a feature.
  SplitAxes summed;
  WeightSlice slice;
  Shard stored;  ///< of the weights, in PyTorch's order with the axes of WeightShape::fine
  Shard bias;
};

}  // namespace gsyn
