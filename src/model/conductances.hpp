#pragma once

#include "model/model.hpp"

namespace gsyn {

/// A negative weight into a conductance pushes V away from the reversal potential, so inhibition would excite. Adds
/// data checks that refuse such a connection, unless another may cancel it.
void check_conductances(Model& model);

}  // namespace gsyn
