#include "model/weights.hpp"

#include <algorithm>

namespace gsyn {

WeightShape WeightShape::conv(const Shape& pre, const Shape& post, const Window& window, Index groups) {
  const Index inputs = pre.features / groups;
  const Spatial kernel = window.kernel();
  const Layout layout = Layout::nhwc(Dims::of(post.features, kernel, inputs));
  std::vector<Index> stored{post.features, inputs};
  stored.insert(stored.end(), kernel.begin() + pre.first_axis(), kernel.end());
  const char* axes = pre.rank == spatial_axes ? "[out, in / groups, kz, ky, kx]" : "[out, in / groups, ky, kx]";
  return {post.features, 1, inputs, window.taps(), layout, stored, axes, window, groups};
}

WeightShape WeightShape::dense(const Shape& pre, const Shape& post) {
  const Layout layout = Layout::nhwc({post.neurons(), 1, 1, 1, pre.neurons()});
  return {post.features, post.cells(), pre.features, pre.cells(), layout, {post.neurons(), pre.neurons()}, "[out, in]"};
}

WeightShape WeightShape::bias(const Shape& post) const {
  const Dims extent = out_cells == 1 ? Dims{1, 1, 1, 1, out_features} : post.batched(1);
  return {out_features, out_cells, 1, 1, Layout::nhwc(extent), {rows()}, "[out]"};
}

std::vector<float> Weights::load() const {
  constexpr Index values_at_once = Index{1} << 18;
  const Index length = shape.row_length();
  const Index rows_at_once = std::min(shape.rows(), ceil_div(values_at_once, length));
  std::vector<float> values(shape.rows() * length);
  std::vector<float> rows(rows_at_once * length);
  const RowReader read = open();
  for (Index row = 0; row < shape.rows(); ++row) {
    if (row % rows_at_once == 0) read(row, std::min(rows_at_once, shape.rows() - row), rows.data());
    const float* from = &rows[row % rows_at_once * length];
    float* to = &values[(row % shape.out_cells * shape.out_features + row / shape.out_cells) * length];
    for (Index input = 0; input < shape.in_features; ++input) {
      for (Index tap = 0; tap < shape.taps; ++tap) to[tap * shape.in_features + input] = *from++;
    }
  }
  return values;
}

}  // namespace gsyn
