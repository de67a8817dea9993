#include "connections/connections.hpp"
#include "connections/window_keys.hpp"
#include "model/weight_keys.hpp"

namespace gsyn {
namespace {

Lowered build_local(Params& params, const BuildContext& context) {
  const Conv conv = read_conv(params, context);
  Lowered lowered = lower_over_halo<Local, LocalTranspose>(conv, context);
  read_weight_keys(params, context, WeightShape::local(context.pre.shape, context.post.shape, conv.window, conv.groups),
                   lowered);
  return lowered;
}

}  // namespace

void add_local_connection(Registry& registry) {
  const Keys keys =
      conv_keys() + weight_keys("[out, y, x, in / groups, ky, kx], where y and x are the post cell",
                                "The bias: one value for each post neuron, as [out, y, x], added on every step.");
  registry.connections.add({"local",
                            "A locally connected layer: a convolution with separate weights for each post cell.", keys,
                            build_local});
}

}  // namespace gsyn
