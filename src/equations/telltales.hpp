#pragma once

#include "equations/step.hpp"

namespace gsyn::equations {

/// Few nodes, of which one is not finite whenever the activity, a channel that is read or a live state is not. Watching
/// them is cheaper than watching all those. `is_finite` tells which coefficients surely are.
std::vector<Id> telltales_of(const Step& step, const std::function<bool(std::size_t)>& is_finite);

}  // namespace gsyn::equations
