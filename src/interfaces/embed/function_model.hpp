#pragma once

#include "gsyn/function.hpp"
#include "interfaces/jobs/model_options.hpp"
#include "model/model.hpp"

namespace gsyn::embed {

/// The model with a training that the host drives. The first of the training's arrays are those of `wanted`.
Model function_model(const ModelOptions& options, const FunctionOptions& wanted);

/// Throws InputError if there is none.
std::size_t layer_named(const Model& model, const std::string& name);

}  // namespace gsyn::embed
