#include "connections/connections.hpp"
#include "connections/window_keys.hpp"
#include "model/weight_keys.hpp"

namespace gsyn {
namespace {

Lowered build_conv_transpose(Params& params, const BuildContext& context) {
  const Conv conv = read_conv(params, context, Slides::over_post);
  Lowered lowered = lower_transposed(conv, params, context);
  read_weight_keys(params, context,
                   WeightShape::conv_transpose(context.pre.shape, context.post.shape, conv.window, conv.groups),
                   lowered);
  return lowered;
}

}  // namespace

void add_conv_transpose_connection(Registry& registry) {
  const Keys keys =
      conv_keys(Slides::over_post) + weight_keys("[in, out / groups, ky, kx], with a kernel axis for each spatial axis",
                                                 "The bias: one value for each post feature, added on every step.");
  registry.connections.add({"conv_transpose",
                            "A transposed convolution, as in PyTorch. Each pre cell adds the kernel, times its "
                            "activity, to the post layer. The cells of the pre layer's `border` contribute too.",
                            keys, build_conv_transpose});
}

}  // namespace gsyn
