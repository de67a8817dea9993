#include <fmt/core.h>

#include "connections/connections.hpp"
#include "connections/window_keys.hpp"
#include "model/weight_keys.hpp"
#include "ops/linear.hpp"

namespace gsyn {
namespace {

Wiring build(Params& params, const Ends& ends) {
  const Shape& pre = ends.pre.shape;
  const Shape& post = ends.post.shape;
  const Window window = read_window(params, ends);
  const Index groups = params.integer("groups");
  if (pre.features % groups != 0 || post.features % groups != 0) {
    params.fail("groups", fmt::format("found {}, expected a divisor of both {} pre and {} post features", groups,
                                      pre.features, post.features));
  }
  const Conv over_halo{window.unpadded(), groups};
  Wiring wiring{over_halo, window.reach(pre.space, post.space)};
  read_weight_keys(params, ends, WeightShape::conv(pre, post, window, groups), wiring);
  // What lands on a constant halo is dropped, so there it need not be computed.
  wiring.adjoint = ends.pre.border.copies_cells() ? Adjoint{ConvTranspose{over_halo}, wiring.reach}
                                                  : Adjoint{ConvTranspose{{window, groups}}};
  return wiring;
}

}  // namespace

void add_conv_connection(Registry& registry) {
  const Keys keys = Keys{per_axis_key("kernel", "Taps of the window.")} + window_keys() +
                    Keys{per_axis_key("dilation", "Pre cells between neighbouring taps.").fallback("1"),
                         Key::integer("groups", "Splits the features into groups that do not mix.", 1).fallback("1")} +
                    weight_keys("[out, in / groups, ky, kx], with kz before ky on 3-D layers",
                                "One value for each post feature, added on every step.");
  registry.connections.add(
      {"conv", "Cross-correlation, as in PyTorch. The padding holds the pre layer's border.", keys, build});
}

}  // namespace gsyn
