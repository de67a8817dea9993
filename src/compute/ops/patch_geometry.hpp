#pragma once

// Connections as their pre neurons see them: each owns a patch of post cells, with all their features.

#include <optional>

#include "compute/ops/window.hpp"
#include "core/halo.hpp"

namespace gsyn {

GSYN_HOST_DEVICE constexpr Index floor_div(Index a, Index b) { return (a - floor_mod(a, b)) / b; }

/// Along one axis, which may stride or upsample. Positions are counted from the first cell of a layer's interior.
struct PatchAxis {
  Index size = 1;        ///< in post cells
  Index stride = 1;      ///< pre cells for each post cell
  Index upsampling = 1;  ///< post cells for each pre cell
  Index pre = 1;

  /// Gives nothing unless one length is a multiple of the other, and the patches can be centred.
  static std::optional<PatchAxis> of(Index size, Index pre, Index post) {
    if (std::max(pre, post) % std::min(pre, post) != 0) return std::nullopt;
    const PatchAxis axis{size, ceil_div(pre, post), ceil_div(post, pre), pre};
    const bool fits = size % axis.upsampling == 0 && (size - axis.upsampling) * axis.stride % 2 == 0;
    return fits ? std::optional(axis) : std::nullopt;
  }

  GSYN_HOST_DEVICE Index post() const { return pre * upsampling / stride; }
  /// That of the convolution, or of the transposed one.
  GSYN_HOST_DEVICE Index padding() const { return (size - upsampling) * stride / 2; }
  /// The pre cells beyond each edge whose patches reach the post layer.
  GSYN_HOST_DEVICE Index margin() const { return ceil_div(padding(), upsampling); }
  /// Where the patch of a pre cell starts.
  GSYN_HOST_DEVICE Index head(Index cell) const { return floor_div(cell * upsampling - padding(), stride); }
  /// The pre cells whose patches cover a post cell.
  GSYN_HOST_DEVICE Range covering(Index cell) const {
    return {-floor_div((size - 1 - cell) * stride - padding(), upsampling),
            -floor_div(-(cell + 1) * stride - padding(), upsampling)};
  }
  PatchAxis transposed() const { return {size * stride / upsampling, upsampling, stride, post()}; }
};

struct PatchGeometry {
  PatchAxis y;
  PatchAxis x;
  Index inputs = 1;  ///< features
  Index outputs = 1;
  bool shared = true;  ///< between the pre cells that lie alike within a stride; or else each has its own, margin too

  GSYN_HOST_DEVICE Index owners(const PatchAxis& axis) const {
    return shared ? axis.stride : axis.pre + 2 * axis.margin();
  }
  GSYN_HOST_DEVICE Index patches() const { return owners(y) * owners(x) * inputs; }
  GSYN_HOST_DEVICE Index entries() const { return y.size * x.size * outputs; }
  GSYN_HOST_DEVICE Index patch_of(const Dims& pre) const {
    const auto owner = [this](const PatchAxis& axis, Index cell) {
      return shared ? floor_mod(cell, axis.stride) : cell + axis.margin();
    };
    return (owner(y, pre.y) * owners(x) + owner(x, pre.x)) * inputs + pre.f;
  }
  GSYN_HOST_DEVICE Index entry_of(const Dims& pre, const Dims& post) const {
    return ((post.y - y.head(pre.y)) * x.size + post.x - x.head(pre.x)) * outputs + post.f;
  }
  /// The first pre neuron that owns a patch, and the post neuron that an entry of it feeds.
  GSYN_HOST_DEVICE Dims pre_of(Index patch) const {
    const Dims owner = unravel(patch, {1, 1, owners(y), owners(x), inputs});
    return {0, 0, owner.y - (shared ? 0 : y.margin()), owner.x - (shared ? 0 : x.margin()), owner.f};
  }
  GSYN_HOST_DEVICE Dims post_of(const Dims& pre, Index entry) const {
    const Dims within = unravel(entry, {1, 1, y.size, x.size, outputs});
    return {0, 0, y.head(pre.y) + within.y, x.head(pre.x) + within.x, within.f};
  }
  GSYN_HOST_DEVICE Dims post_extent() const { return {1, 1, y.post(), x.post(), outputs}; }
  Halo margin() const { return {{0, y.margin(), x.margin()}, {0, y.margin(), x.margin()}}; }
  PatchGeometry transposed() const { return {y.transposed(), x.transposed(), outputs, inputs, shared}; }
};

/// Where the entries of patches lie among an op's weights.
struct PatchOrder {
  enum class Kind { patches, conv, conv_transpose, local };

  Kind kind = Kind::patches;
  PatchGeometry geometry;

  /// Gives -1 for an entry that a local connection lacks, since it feeds no neuron.
  GSYN_HOST_DEVICE Index at(Index patch, Index entry) const {
    const PatchGeometry& g = geometry;
    if (kind == Kind::patches || kind == Kind::conv_transpose) return patch * g.entries() + entry;
    const Dims pre = g.pre_of(patch);
    const Dims post = g.post_of(pre, entry);
    if (kind == Kind::local && !g.post_extent().holds_cell(post)) return -1;
    const Index row = kind == Kind::local ? (post.y * g.x.post() + post.x) * g.outputs + post.f : post.f;
    const Index tap_y = pre.y - post.y * g.y.stride + g.y.padding();
    const Index tap_x = pre.x - post.x * g.x.stride + g.x.padding();
    return ((row * g.y.size * g.y.stride + tap_y) * g.x.size * g.x.stride + tap_x) * g.inputs + pre.f;
  }
};

}  // namespace gsyn
