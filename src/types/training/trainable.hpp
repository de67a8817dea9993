#pragma once

#include "model/model.hpp"

namespace gsyn {

/// Throws InputError, with the name of the part, unless each batch can be computed from a fresh start as training does.
void require_trainable(const Model& model);

/// Lists what the training changes or saves, and marks it as adapting. `keys` are those of the section.
void choose_trained_arrays(const Params& keys, Model& model);

}  // namespace gsyn
