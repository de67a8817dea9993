#pragma once

#include "compute/ops/linear.hpp"
#include "model/registry.hpp"

namespace gsyn {

/// Which layer a window slides over. The other has a cell for each window.
enum class Slides { over_pre, over_post };

/// A key that takes one whole number for all axes, or one for each.
Key per_axis_key(std::string name, std::string doc);
Key dilation_key();

/// `stride` and `padding`, for the table of a type that also has a `kernel` and a `dilation`.
Keys window_keys(Slides over = Slides::over_pre);
Window read_window(Params& params, const BuildContext& context, Slides over = Slides::over_pre);

/// All four, and `groups`.
Keys conv_keys(Slides over = Slides::over_pre);
Conv read_conv(Params& params, const BuildContext& context, Slides over = Slides::over_pre);

/// Lowers the transpose of `conv`, to which the pre layer's border adds.
Lowered lower_transposed(const Conv& conv, const Params& params, const BuildContext& context);

/// Lowers to `Forward`, which is made of a Conv and reads the pre layer's halo, with `Backward` as its adjoint.
template <class Forward, class Backward>
Lowered lower_over_halo(const Conv& conv, const BuildContext& context) {
  const Conv over_halo{conv.window.unpadded(), conv.groups};
  Lowered lowered{Forward{over_halo}, conv.window.reach(context.pre.shape.space, context.post.shape.space)};
  lowered.fit_border = [=](const Border& border, Lowered& fitted) {
    // What lands on a constant halo is dropped, so there it need not be computed.
    fitted.adjoint = border.copies_cells() ? Adjoint{Backward{over_halo}, fitted.reach} : Adjoint{Backward{conv}};
  };
  return lowered;
}

}  // namespace gsyn
