#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/shape.hpp"
#include "ops/window.hpp"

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

  static WeightShape conv(const Shape& pre, const Shape& post, const Window& window, Index groups);
  static WeightShape dense(const Shape& pre, const Shape& post);
  /// One value for each row of these weights, laid out so that it broadcasts over `post`.
  WeightShape bias(const Shape& post) const;

  Index rows() const { return out_features * out_cells; }
  Index row_length() const { return in_features * taps; }
};

/// Weights that have been checked, but not yet read or drawn.
struct Weights {
  WeightShape shape;
  std::function<RowReader()> open;  ///< gives rows in PyTorch's order

  /// The values in the order of `shape.layout`.
  std::vector<float> load() const;
};

}  // namespace gsyn
