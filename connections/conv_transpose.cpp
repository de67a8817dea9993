#include "connections/connections.hpp"
#include "connections/window_keys.hpp"
#include "model/weight_keys.hpp"

namespace gsyn {
namespace {

// The cells beyond the edges of the pre layer whose windows still reach the post layer.
Halo feeding_halo(const Window& window, const Shape& pre, const Shape& post) {
  Halo halo;
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const WindowAxis& along = window.axes[axis];
    halo.before[axis] = std::max<Index>(along.width() - 1 - along.padding, 0) / along.stride;
    halo.after[axis] = std::max<Index>((post.space[axis] - 1 + along.padding) / along.stride + 1 - pre.space[axis], 0);
  }
  return halo;
}

Wiring build_conv_transpose(Params& params, const Ends& ends) {
  const Conv conv = read_conv(params, ends, Slides::over_post);
  const Halo halo = feeding_halo(conv.window, ends.pre.shape, ends.post.shape);
  Conv from_halo = conv;
  for (int axis = 0; axis < spatial_axes; ++axis) {
    WindowAxis& along = from_halo.window.axes[axis];
    along.padding += halo.before[axis] * along.stride;
    if (along.padding > WindowAxis::longest_axis)
      params.fail("kernel", "with its dilation, it spans 2^31 cells or more");
  }
  Wiring wiring;
  wiring.fit_border = [=](const Border& border, Wiring& fitted) {
    const bool feeds = border.copies_cells() || border.value != 0;
    fitted.op = ConvTranspose{feeds ? from_halo : conv};
    fitted.reach = feeds ? halo : Halo{};
    fitted.adjoint = border.copies_cells() ? Adjoint{from_halo, halo} : Adjoint{conv};
  };
  read_weight_keys(params, ends, WeightShape::conv_transpose(ends.pre.shape, ends.post.shape, conv.window, conv.groups),
                   wiring);
  return wiring;
}

}  // namespace

void add_conv_transpose_connection(Registry& registry) {
  const Keys keys =
      conv_keys(Slides::over_post) + weight_keys("[in, out / groups, ky, kx], with a kernel axis for each spatial axis",
                                                 "One value for each post feature, added on every step.");
  registry.connections.add({"conv_transpose",
                            "Transposed convolution, as in PyTorch: each pre cell adds its kernel to the post layer. "
                            "Cells of the pre layer's border do so too.",
                            keys, build_conv_transpose});
}

}  // namespace gsyn
