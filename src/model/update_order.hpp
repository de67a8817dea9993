#pragma once

#include <utility>

#include "model/model.hpp"

namespace gsyn {

/// Gives each layer a phase unless it has a `given` one. Outside loops, a layer comes after the layers
/// that feed it. Within a loop the order of the file decides.
void order_updates(Model& model, const std::vector<bool>& given);

/// Within a step, layers update in the order of this.
inline std::pair<Index, std::size_t> update_rank(const Model& model, std::size_t layer) {
  return {model.layers[layer].phase, layer};
}

}  // namespace gsyn
