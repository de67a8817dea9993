#pragma once

#include "model/model.hpp"

namespace gsyn {

/// Resolved params without how a run is saved and routed, which changes none of its results.
Value without_saving_and_routes(Value params);

/// Visits each scalar of a tree, with a key such as layers.image.shape[0].
void for_each_scalar(const Value& tree, const std::function<void(const std::string& key, const Value&)>& visit);

/// What makes a model the same model, as YAML: each key that can change a result. A data file is known by its size and
/// its two ends here, and wholly by its fingerprint.
std::string identity_of(const Model& model);

/// Says what differs between two of those, if anything does.
std::optional<std::string> difference(const std::string& saved, const std::string& present);

/// Between texts by key and their YAML.
std::string format_keys(const std::map<std::string, std::string>& keys);
std::map<std::string, std::string> parse_keys(const std::string& yaml);

}  // namespace gsyn
