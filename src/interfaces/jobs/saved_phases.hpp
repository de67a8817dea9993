#pragma once

#include "model/model.hpp"

namespace gsyn {

/// A checkpoint of format 1 may be of a run whose layers had their positions in the file as phases, where they now
/// follow their connections. If the folder has such a run, this tells that `model` would not go on as it did.
bool ran_in_file_order(const std::filesystem::path& folder, const Value& params, const Model& model);

/// Gives each layer without a phase its position.
Value in_file_order(Value params);

}  // namespace gsyn
