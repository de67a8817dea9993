#include "connections/connections.hpp"
#include "connections/window_keys.hpp"
#include "model/weight_keys.hpp"

namespace gsyn {
namespace {

Lowered build_conv(Params& params, const BuildContext& context) {
  const Conv conv = read_conv(params, context);
  Lowered lowered = lower_over_halo<Conv, ConvTranspose>(conv, context);
  read_weight_keys(params, context, WeightShape::conv(context.pre.shape, context.post.shape, conv.window, conv.groups),
                   lowered);
  return lowered;
}

}  // namespace

void add_conv_connection(Registry& registry) {
  const Keys keys = conv_keys() + weight_keys("[out, in / groups, ky, kx], with a kernel axis for each spatial axis",
                                              "The bias: one value for each post feature, added on every step.");
  registry.connections.add(
      {"conv", "A convolution, as in PyTorch. The padding is filled by the pre layer's `border`.", keys, build_conv});
}

}  // namespace gsyn
