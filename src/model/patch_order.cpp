#include "model/patch_order.hpp"

#include <fmt/format.h>

#include <cmath>

#include "compute/ops/traits.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "files/formats/pvp_reader.hpp"

namespace gsyn {
namespace {

template <class Visit>
void for_each_entry(const PatchGeometry& geometry, const Visit& visit) {
  for (Index patch = 0, flat = 0; patch < geometry.patches(); ++patch) {
    for (Index entry = 0; entry < geometry.entries(); ++entry) visit(flat++, patch, entry);
  }
}

Window window_of(const PatchGeometry& geometry) {
  const auto along = [](const PatchAxis& axis) {
    return WindowAxis{axis.size * axis.stride, axis.stride * axis.upsampling, 1, axis.padding()};
  };
  return {{WindowAxis{}, along(geometry.y), along(geometry.x)}};
}

std::string patches_text(const PvpHeader& header) {
  return fmt::format("{} {} patches of nxp = {}, nyp = {} and nfp = {}", header.patches,
                     header.kind == PvpHeader::Kind::shared_weights ? "shared" : "non-shared", header.patch_x,
                     header.patch_y, header.patch_f);
}

}  // namespace

std::optional<PatchOrder> patch_order_of(const WeightShape& shape, const Shape& pre, const Shape& post) {
  using Kind = PatchOrder::Kind;
  if (shape.patches) return PatchOrder{Kind::patches, *shape.patches};
  if (pre.space[0] > 1 || post.space[0] > 1 || shape.groups > 1) return std::nullopt;
  const bool is_matrix = !shape.window && post.cells() == 1 && shape.row_length() == pre.neurons();
  if (!shape.window && !is_matrix) return std::nullopt;
  const auto along = [&](int axis) {
    const Index stride = ceil_div(pre.space[axis], post.space[axis]);
    return PatchAxis::of(is_matrix ? 1 : ceil_div(shape.window->axes[axis].kernel, stride), pre.space[axis],
                         post.space[axis]);
  };
  const auto y = along(1);
  const auto x = along(2);
  if (!y || !x) return std::nullopt;
  const bool is_local = shape.window && std::ssize(shape.stored) > 2 + pre.rank;
  const PatchGeometry geometry{*y, *x, pre.features, post.features, !is_local};
  if (shape.window && *shape.window != window_of(geometry)) return std::nullopt;
  return PatchOrder{is_local ? Kind::local : (shape.transposed ? Kind::conv_transpose : Kind::conv), geometry};
}

std::optional<PatchOrder> patch_order_of(const Model& model, const Connection& c) {
  if (!c.lowered.weights || !traits_of(c.lowered.op).has_weight_sets) return std::nullopt;
  return patch_order_of(c.lowered.weights->shape, model.layers[c.pre].shape, model.layers[c.post].shape);
}

WeightShape shape_of(const PatchOrder& order) {
  const PatchGeometry& g = order.geometry;
  const Shape pre{2, {1, g.y.pre, g.x.pre}, g.inputs};
  const Shape post{2, {1, g.y.post(), g.x.post()}, g.outputs};
  switch (order.kind) {
    case PatchOrder::Kind::conv:
      return WeightShape::conv(pre, post, window_of(g), 1);
    case PatchOrder::Kind::conv_transpose:
      return WeightShape::conv_transpose(pre, post, window_of(g), 1);
    case PatchOrder::Kind::local:
      return WeightShape::local(pre, post, window_of(g), 1);
    default:
      return WeightShape::of_patches(g);
  }
}

std::vector<float> patches_as_stored(const PatchOrder& order, std::span<const float> patches) {
  const WeightShape shape = shape_of(order);
  std::vector<float> values(shape.layout.extent.count());
  for_each_entry(order.geometry, [&](Index flat, Index patch, Index entry) {
    if (const Index at = order.at(patch, entry); at >= 0) values[at] = patches[flat];
  });
  return shape.as_stored(values);
}

std::vector<float> stored_as_patches(const PatchOrder& order, const WeightShape& shape, std::vector<float> stored) {
  const std::vector<float> values = Weights::of(shape, std::move(stored)).load();
  std::vector<float> patches(order.geometry.patches() * order.geometry.entries());
  for_each_entry(order.geometry, [&](Index flat, Index patch, Index entry) {
    if (const Index at = order.at(patch, entry); at >= 0) patches[flat] = values[at];
  });
  return patches;
}

std::vector<float> transposed_patches(const PatchGeometry& geometry, std::span<const float> patches) {
  const PatchGeometry back = geometry.transposed();
  std::vector<float> turned(back.patches() * back.entries());
  for_each_entry(back, [&](Index flat, Index patch, Index entry) {
    const Dims post = back.pre_of(patch);
    const Dims pre = back.post_of(post, entry);
    if (geometry.shared || (back.post_extent().holds_cell(pre) && geometry.post_extent().holds_cell(post)))
      turned[flat] = patches[geometry.patch_of(pre) * geometry.entries() + geometry.entry_of(pre, post)];
  });
  return turned;
}

std::vector<std::uint8_t> live_entries(const PatchGeometry& geometry) {
  std::vector<std::uint8_t> live(geometry.patches() * geometry.entries());
  for_each_entry(geometry, [&](Index flat, Index patch, Index entry) {
    live[flat] =
        geometry.shared || geometry.post_extent().holds_cell(geometry.post_of(geometry.pre_of(patch), entry)) ? 1 : 0;
  });
  return live;
}

PvpHeader header_of(const PatchGeometry& geometry, Index sets) {
  const PatchGeometry& g = geometry;
  PvpHeader header;
  header.kind = g.shared ? PvpHeader::Kind::shared_weights : PvpHeader::Kind::own_weights;
  header.ny = g.shared ? g.y.stride : g.y.pre;
  header.nx = g.shared ? g.x.stride : g.x.pre;
  header.nf = g.inputs;
  header.arbors = sets;
  header.cells_y = g.owners(g.y);
  header.cells_x = g.owners(g.x);
  header.patches = g.patches();
  header.patch_y = g.y.size;
  header.patch_x = g.x.size;
  header.patch_f = g.outputs;
  return header;
}

std::function<std::vector<float>()> patch_file(const std::filesystem::path& path, const PatchGeometry& geometry,
                                               Index sets, Index frame) {
  const PvpHeader found = PvpReader(path).header();
  const std::string name = quote(path.string());
  if (!found.has_weights()) throw InputError(name + " holds activity, expected weights");
  PatchGeometry stored = geometry;
  stored.shared |= found.kind == PvpHeader::Kind::shared_weights;
  if (const std::string wanted = patches_text(header_of(stored, sets)); patches_text(found) != wanted)
    throw InputError(fmt::format("{} has {}, expected {}", name, patches_text(found), wanted));
  if (found.arbors < sets) throw InputError(fmt::format("{} has {} arbors, expected {}", name, found.arbors, sets));
  if (frame < -found.frames || frame >= found.frames)
    throw InputError(fmt::format("{} has {} frames, and so no frame {}", name, found.frames, frame));
  return [=] {
    std::vector<float> all(found.frame_values());
    PvpReader(path).read(floor_mod(frame, found.frames), all.data());
    std::vector<float> patches;
    patches.reserve(sets * geometry.patches() * geometry.entries());
    for (Index patch = 0; patch < sets * geometry.patches(); ++patch) {
      const Index source =
          patch / geometry.patches() * stored.patches() + stored.patch_of(geometry.pre_of(patch % geometry.patches()));
      const auto first = all.begin() + source * geometry.entries();
      patches.insert(patches.end(), first, first + geometry.entries());
    }
    if (!std::ranges::all_of(patches, [](float weight) { return std::isfinite(weight); }))
      throw InputError(name + " has NaN or an infinite weight, expected finite numbers");
    return patches;
  };
}

}  // namespace gsyn
