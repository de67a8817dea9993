#pragma once

#include "model/model.hpp"

namespace gsyn {

/// Resolved params without how a run is saved and routed, which changes none of its results.
Value without_run_settings(Value params);

/// What makes a model the same model, as YAML: each key that can change a result, with data files known by their
/// contents.
std::string identity_of(const Model& model);

/// Says what differs between two of those, if anything does.
std::optional<std::string> difference(const std::string& saved, const std::string& present);

}  // namespace gsyn
