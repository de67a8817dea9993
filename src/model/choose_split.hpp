#pragma once

#include "model/model.hpp"

namespace gsyn {

/// From text such as "batch=2,y=2", or none. Without a `batch`, that takes the ranks that the tiles leave over.
Split parse_split(const std::optional<std::string>& text, Index ranks);

/// Throws InputError, and names a split that works, where this one does not suit the model and the ranks.
void check_split(const Split& split, const Model& model, Index ranks);

}  // namespace gsyn
