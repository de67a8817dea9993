#pragma once

#include "model/registry.hpp"

namespace gsyn {

/// A key that takes one whole number for all axes, or one for each.
Key per_axis_key(std::string name, std::string doc);

/// `stride` and `padding`, for the table of a type that also has a `kernel`.
Keys window_keys();

/// The window that those keys, and `dilation` if the type has it, lay from the pre layer to the post layer.
Window read_window(Params& params, const Ends& ends);

/// "'conv1' [28, 28, 32]"
std::string name_and_shape(const Layer& layer);

}  // namespace gsyn
