#include "connections/connections.hpp"
#include "connections/window_keys.hpp"
#include "model/weight_keys.hpp"

namespace gsyn {
namespace {

Wiring build_local(Params& params, const Ends& ends) {
  const Conv conv = read_conv(params, ends);
  Wiring wiring = wire_over_halo<Local, LocalTranspose>(conv, ends);
  read_weight_keys(params, ends, WeightShape::local(ends.pre.shape, ends.post.shape, conv.window, conv.groups), wiring);
  return wiring;
}

}  // namespace

void add_local_connection(Registry& registry) {
  const Keys keys = conv_keys() + weight_keys("[out, y, x, in / groups, ky, kx], where y and x are the post cell",
                                              "One value for each post neuron, as [out, y, x], added on every step.");
  registry.connections.add(
      {"local", "Locally connected: a conv with weights of its own at each post cell.", keys, build_local});
}

}  // namespace gsyn
