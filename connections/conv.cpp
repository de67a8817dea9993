#include "connections/connections.hpp"
#include "connections/window_keys.hpp"
#include "model/weight_keys.hpp"

namespace gsyn {
namespace {

Wiring build_conv(Params& params, const Ends& ends) {
  const Conv conv = read_conv(params, ends);
  Wiring wiring = wire_over_halo<Conv, ConvTranspose>(conv, ends);
  read_weight_keys(params, ends, WeightShape::conv(ends.pre.shape, ends.post.shape, conv.window, conv.groups), wiring);
  return wiring;
}

}  // namespace

void add_conv_connection(Registry& registry) {
  const Keys keys = conv_keys() + weight_keys("[out, in / groups, ky, kx], with a kernel axis for each spatial axis",
                                              "One value for each post feature, added on every step.");
  registry.connections.add({"conv",
                            "Cross-correlation, as in PyTorch. The padding holds the pre layer's border. With a group "
                            "for each pre feature it is depthwise.",
                            keys, build_conv});
}

}  // namespace gsyn
