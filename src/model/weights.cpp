#include "model/weights.hpp"

#include <algorithm>
#include <memory>

namespace gsyn {
namespace {

constexpr Index values_at_once = Index{1} << 18;

// ", ky, kx" for a prefix of "k"
std::string axes_text(const Shape& shape, const std::string& prefix) {
  std::string text;
  for (int axis = shape.first_axis(); axis < spatial_axes; ++axis) text += ", " + prefix + "zyx"[axis];
  return text;
}

}  // namespace

WeightShape WeightShape::conv(const Shape& pre, const Shape& post, const Window& window, Index groups) {
  const Index inputs = pre.features / groups;
  const Spatial kernel = window.kernel();
  const Layout layout = Layout::nhwc(Dims::of(post.features, kernel, inputs));
  std::vector<Index> stored{post.features, inputs};
  stored.insert(stored.end(), kernel.begin() + pre.first_axis(), kernel.end());
  WeightShape shape{
      post.features, 1,     inputs, window.taps(), layout, stored, "[out, in / groups" + axes_text(pre, "k") + "]",
      window,        groups};
  shape.bias_extent = Layout::flat(post.features).extent;
  shape.bias_stored = {post.features};
  shape.synapses = static_cast<double>(shape.row_length()) * static_cast<double>(post.neurons());
  return shape;
}

WeightShape WeightShape::conv_transpose(const Shape& pre, const Shape& post, const Window& window, Index groups) {
  WeightShape shape = conv(post, pre, window, groups);  // NOLINT(readability-suspicious-call-argument)
  shape.stored_axes = "[in, out / groups" + axes_text(pre, "k") + "]";
  shape.transposed = true;
  shape.bias_extent.f = shape.bias_stored[0] = post.features;
  return shape;
}

WeightShape WeightShape::local(const Shape& pre, const Shape& post, const Window& window, Index groups) {
  WeightShape shape = conv(pre, post, window, groups);
  shape.out_cells = post.cells();
  shape.layout = Layout::nhwc(Dims::of(post.neurons(), window.kernel(), shape.in_features));
  shape.stored.insert(shape.stored.begin() + 1, post.space.begin() + post.first_axis(), post.space.end());
  shape.stored_axes = "[out" + axes_text(post, "") + ", in / groups" + axes_text(pre, "k") + "]";
  shape.fine = shape.stored;
  shape.bias_extent = post.batched(1);
  shape.bias_stored.assign(shape.stored.begin(), shape.stored.begin() + 1 + post.rank);
  shape.bias_axes = "[out" + axes_text(post, "") + "]";
  return shape;
}

WeightShape WeightShape::dense(const Shape& pre, const Shape& post) {
  const Layout layout = Layout::nhwc({post.neurons(), 1, 1, 1, pre.neurons()});
  WeightShape shape{post.features, post.cells(), pre.features, pre.cells(), layout, {post.neurons(), pre.neurons()},
                    "[out, in]"};
  shape.bias_extent = post.batched(1);
  shape.bias_stored = {post.neurons()};
  shape.synapses = static_cast<double>(layout.extent.count());
  shape.fine.clear();
  for (const Shape& side : {post, pre}) {
    shape.fine.push_back(side.features);
    shape.fine.insert(shape.fine.end(), side.space.begin() + side.first_axis(), side.space.end());
  }
  shape.bias_fine.assign(shape.fine.begin(), shape.fine.begin() + 1 + post.rank);
  return shape;
}

WeightShape WeightShape::of_patches(const PatchGeometry& geometry) {
  const PatchGeometry& g = geometry;
  const std::vector stored{g.owners(g.y), g.owners(g.x), g.inputs, g.y.size, g.x.size, g.outputs};
  checked_count(stored);
  WeightShape shape{g.patches(),
                    1,
                    g.entries(),
                    1,
                    Layout::nhwc({g.patches(), 1, 1, 1, g.entries()}),
                    stored,
                    "[y, x, in, patch y, patch x, out]"};
  shape.synapses = static_cast<double>(g.entries()) * static_cast<double>(g.y.pre * g.x.pre * g.inputs);
  shape.patches = g;
  return shape;
}

WeightShape WeightShape::flat(Index count, const std::string& what) {
  return {count, 1, 1, 1, Layout::flat(count), {count}, "[" + what + "]"};
}

WeightShape WeightShape::bias() const {
  WeightShape shape{bias_extent.f, bias_extent.cells(), 1, 1, Layout::nhwc(bias_extent), bias_stored, bias_axes};
  if (!bias_fine.empty()) shape.fine = bias_fine;
  return shape;
}

Index WeightShape::post_feature(Index row, Index column) const {
  return transposed ? row / (out_features / groups) * in_features + column / taps : row / out_cells;
}

std::vector<float> WeightShape::as_stored(std::span<const float> values) const {
  std::vector<float> ordered;
  ordered.reserve(values.size());
  for (Index row = 0; row < rows(); ++row) {
    for (Index input = 0; input < in_features; ++input) {
      for (Index tap = 0; tap < taps; ++tap) ordered.push_back(values[row_start(row) + tap * in_features + input]);
    }
  }
  return ordered;
}

Weights Weights::of(const WeightShape& shape, std::vector<float> values) {
  const RowReader read = [kept = std::make_shared<const std::vector<float>>(std::move(values)),
                          length = shape.row_length()](Index first, Index count, float* out) {
    std::copy_n(kept->begin() + first * length, count * length, out);
  };
  return {shape, [read] { return RowReader(read); }};
}

std::vector<float> Weights::load() const {
  const Index length = shape.row_length();
  const Index rows_at_once = std::min(shape.rows(), ceil_div(values_at_once, length));
  std::vector<float> values(shape.rows() * length);
  std::vector<float> rows(rows_at_once * length);
  const RowReader read = open();
  for (Index row = 0; row < shape.rows(); ++row) {
    if (row % rows_at_once == 0) read(row, std::min(rows_at_once, shape.rows() - row), rows.data());
    const float* from = &rows[row % rows_at_once * length];
    float* to = &values[shape.row_start(row)];
    for (Index input = 0; input < shape.in_features; ++input) {
      for (Index tap = 0; tap < shape.taps; ++tap) to[tap * shape.in_features + input] = *from++;
    }
  }
  return values;
}

float Weights::bound() const {
  if (drawn) return static_cast<float>(std::max(-drawn->lowest(), drawn->highest()));
  float largest = 0;
  WeightStream stream(*this);
  std::vector<float> values(values_at_once);
  for (Index first = 0, count = shape.layout.extent.count(); first < count; first += values_at_once) {
    const float* end = stream.read(first, std::min(count - first, values_at_once), values.data());
    for (const float* value = values.data(); value != end; ++value) largest = std::max(largest, std::abs(*value));
  }
  return largest;
}

Weights Weights::sliced(const WeightShape& part, const Shard& shard) const {
  const auto open_part = [all = *this, part, shard] {
    std::vector<float> values(shard.box.count());
    WeightStream stream(all);
    float* out = values.data();
    const auto read = [&](Index first, Index length) { out = stream.read(first, length, out); };
    if (shard.scattered) {
      shard.for_each_held(Box::all_of(shard.whole),
                          [&](Index first, Index /*own*/, Index count) { read(first, count); });
    } else {
      for_each_stretch(shard.box, Box::all_of(shard.whole), read);
    }
    return of(part, std::move(values)).open();
  };
  return {part, open_part, adapts};
}

float* WeightStream::read(Index first, Index count, float* out) {
  while (count > 0) {
    if (first < first_kept_ || first >= first_kept_ + std::ssize(kept_)) {
      const Index row = first / row_length_;
      const Index rows = std::min(rows_ - row, ceil_div(std::min(count, values_at_once), row_length_));
      first_kept_ = row * row_length_;
      kept_.resize(rows * row_length_);
      read_(row, rows, kept_.data());
    }
    const Index length = std::min(count, first_kept_ + std::ssize(kept_) - first);
    out = std::copy_n(&kept_[first - first_kept_], length, out);
    first += length;
    count -= length;
  }
  return out;
}

}  // namespace gsyn
