#pragma once

// How layers and connections become nodes. Each function throws InputError where NIR cannot express its part.

#include "model/model.hpp"
#include "nir/graph.hpp"

namespace gsyn::nir {

/// Nodes of which each feeds the next.
using Chain = std::vector<Node>;

Chain layer_nodes(const Layer& layer, const Model& model, std::vector<std::string>& notes);
/// `wait` is the steps of delay that they must state.
Chain connection_nodes(const Connection& c, Index wait, const Model& model, std::vector<std::string>& notes);

/// The same value for each neuron.
inline Array filled(const Shape& layer, double value) {
  return {layer.features_first(), std::vector<double>(layer.neurons(), value)};
}

}  // namespace gsyn::nir
