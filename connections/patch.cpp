#include <fmt/format.h>

#include "compute/ops/patches.hpp"
#include "connections/connections.hpp"
#include "connections/shape_rules.hpp"
#include "connections/window_keys.hpp"
#include "model/weight_keys.hpp"

namespace gsyn {
namespace {

// Along y and x.
std::array<Index, 2> read_pair(const Params& params, const std::string& key, Index least) {
  const Value& value = params.value(key);
  const bool is_pair = value.items.size() == 2;
  return {params.integer_in(key, is_pair ? value.items[0] : value, least, WindowAxis::longest_kernel),
          params.integer_in(key, is_pair ? value.items[1] : value, least, WindowAxis::longest_kernel)};
}

PatchGeometry read_patches(const Params& params, const BuildContext& context) {
  const Shape& pre = context.pre.shape;
  const Shape& post = context.post.shape;
  if (pre.rank != 2 || post.rank != 2) refuse_shapes(params, context, "two layers of [height, width, features]");
  const std::array size = read_pair(params, "size", 1);
  const auto along = [&](int axis) {
    const std::optional<PatchAxis> found = PatchAxis::of(size[axis - 1], pre.space[axis], post.space[axis]);
    if (!found) {
      params.fail("size", fmt::format("found {} from a {} of {} to {}, expected a whole ratio, and a patch of whole "
                                      "ratios that can be centred",
                                      size[axis - 1], axis_names[axis], pre.space[axis], post.space[axis]));
    }
    return *found;
  };
  return {along(1), along(2), pre.features, post.features, params.boolean("shared")};
}

Lowered build_patch(Params& params, const BuildContext& context) {
  using Mode = Patches::Mode;
  Patches op{read_patches(params, context)};
  op.mode = static_cast<Mode>(params.lookup("mode", "choice", Names(params.find_key("mode")->choices)));
  if (params.has("weights") != (op.mode == Mode::weighted))
    params.fail("weights", "the mode weighted needs this key, and no other takes it");
  if (op.mode != Mode::weighted && op.geometry.inputs != op.geometry.outputs)
    refuse_shapes(params, context, "the same number of features");
  if (params.has("numbered_halo")) {
    if (op.mode != Mode::winner) params.fail("numbered_halo", "this key is only for the mode winner");
    const auto [y, x] = read_pair(params, "numbered_halo", 0);
    op.numbered_halo = {0, y, x};
  }
  Lowered lowered{op, op.geometry.margin()};
  if (op.mode == Mode::weighted) read_weight_keys(params, context, WeightShape::of_patches(op.geometry), lowered);
  if (op.mode != Mode::weighted && op.mode != Mode::sum) return lowered;
  op.backward = true;
  lowered.fit_border = [op](const Border& border, Lowered& fitted) {
    fitted.adjoint = Adjoint{op, border.copies_cells() ? fitted.reach : Halo{}};
  };
  return lowered;
}

}  // namespace

void add_patch_connection(Registry& registry) {
  registry.connections.add(
      {"patch",
       "Connects each pre neuron to a centred patch of post cells, as PetaVision does. The cells of the pre layer's "
       "`border` have patches too. One axis may stride while the other upsamples. A `patch` is much slower than a "
       "`conv`, `conv_transpose`, `local` or `pool`.",
       {per_axis_key("size", "The height and width of a patch, in post cells."),
        Key::choice("mode",
                    "`weighted` delivers through `weights`. `sum` and `max` pool each feature over the pre neurons "
                    "whose patches cover a post cell. `winner` delivers the number of the pre neuron with the maximum, "
                    "or of the last one in a tie, counted with the features running fastest.",
                    {"weighted", "sum", "max", "winner"})
            .fallback("weighted"),
        weights_key("weights",
                    "For `mode: weighted`: the weights, as [y, x, in, patch y, patch x, out], where y and x are the "
                    "pre cell that owns the patch.")
            .optional("none"),
        Key::boolean("shared",
                     "With `true`, the patches of the pre cells within one stride repeat across the layer, as in a "
                     "convolution. With `false`, every pre cell and every cell of the border has its own patch.")
            .fallback("true"),
        per_axis_key(
            "numbered_halo",
            "For `mode: winner`: numbers the pre neurons as if the pre layer had this many more cells at each edge.")
            .optional("0")},
       build_patch});
}

}  // namespace gsyn
