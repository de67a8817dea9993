#pragma once

#include "model/model.hpp"

namespace gsyn {

/// Inputs that move on together pair their samples by position. Throws InputError where the model leaves open which
/// belong together.
void check_pairing(const Model& model);

}  // namespace gsyn
