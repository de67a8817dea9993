#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compute/ops/patch_geometry.hpp"
#include "compute/ops/window.hpp"
#include "core/box.hpp"
#include "core/distribution.hpp"
#include "core/shape.hpp"

namespace gsyn {

/// Writes `count` rows of an array, starting at row `first`.
using RowReader = std::function<void(Index first, Index count, float* out)>;

/// The extents of weights or a bias. Users see PyTorch's order, [out features, out cells, in features, taps], and
/// ops take NHWC's, [out cells, out features, taps, in features].
struct WeightShape {
  Index out_features = 1;
  Index out_cells = 1;
  Index in_features = 1;
  Index taps = 1;
  Layout layout;                   ///< as the op takes them
  std::vector<Index> stored;       ///< the shape of a .npy file
  std::string stored_axes;         ///< the meaning of `stored`, for messages
  std::optional<Window> window{};  ///< of a convolution
  Index groups = 1;
  bool transposed = false;  ///< whether its "out" features are those of the pre layer
  Dims bias_extent{};       ///< it broadcasts over the post layer
  std::vector<Index> bias_stored{};
  std::string bias_axes = "[out]";
  double synapses = 0;  ///< of one sample, with those that lie beyond the edge
  /// The axes of `stored`, with those of a matrix taken apart into features and cells.
  Extents fine = stored;
  Extents bias_fine{};                     ///< likewise, where that differs from `bias_stored`
  std::optional<PatchGeometry> patches{};  ///< where they are stored as patches

  static WeightShape conv(const Shape& pre, const Shape& post, const Window& window, Index groups);
  static WeightShape conv_transpose(const Shape& pre, const Shape& post, const Window& window, Index groups);
  static WeightShape local(const Shape& pre, const Shape& post, const Window& window, Index groups);
  static WeightShape dense(const Shape& pre, const Shape& post);
  static WeightShape of_patches(const PatchGeometry& geometry);
  /// `count` values in a row, which are one for each of `what`.
  static WeightShape flat(Index count, const std::string& what);
  /// That of the bias that goes with these weights.
  WeightShape bias() const;
  /// The post feature that a weight feeds.
  Index post_feature(Index row, Index column) const;

  /// From the order of `layout` to PyTorch's.
  std::vector<float> as_stored(std::span<const float> values) const;

  /// Whether both orders are the same, so that a large array needs no copy.
  bool is_as_stored() const { return taps == 1 && out_cells == 1; }

  Index rows() const { return out_features * out_cells; }
  Index row_length() const { return in_features * taps; }
  /// Where a row of PyTorch's order starts in `layout`.
  Index row_start(Index row) const { return (row % out_cells * out_features + row / out_cells) * row_length(); }
};

/// Weights that have been checked, but not yet read or drawn.
struct Weights {
  WeightShape shape;
  std::function<RowReader()> open;         ///< gives rows in PyTorch's order
  bool adapts = false;                     ///< whether a run changes them
  std::optional<Distribution> drawn{};     ///< if `open` gives its values, which a device can then draw too
  std::shared_ptr<const Weights> whole{};  ///< for those of a tile's synapses: the connection's

  /// From values in PyTorch's order.
  static Weights of(const WeightShape& shape, std::vector<float> values);
  /// The values in the order of `shape.layout`.
  std::vector<float> load() const;
  /// No size among them is larger.
  float bound() const;
  /// A box of them, with this shape.
  Weights sliced(const WeightShape& part, const Shard& shard) const;
};

/// Reads stretches of weights in PyTorch's order, and keeps only a few rows.
class WeightStream {
 public:
  explicit WeightStream(const Weights& weights)
      : read_(weights.open()), rows_(weights.shape.rows()), row_length_(weights.shape.row_length()) {}

  /// Returns the end of what it wrote.
  float* read(Index first, Index count, float* out);

 private:
  RowReader read_;
  Index rows_;
  Index row_length_;
  Index first_kept_ = 0;
  std::vector<float> kept_;
};

}  // namespace gsyn
