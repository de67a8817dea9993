#pragma once

// From the section `training` to a model that can be trained.

#include "model/model.hpp"

namespace gsyn {

/// The layers need these before they are built.
ParameterChoices read_parameter_choices(const Value& root);
/// For a model that is complete otherwise. One that `validates` gets the loss alone.
void read_training(const Value& root, bool validates, Model& model);

}  // namespace gsyn
