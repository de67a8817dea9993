#pragma once

// How layers and connections become nodes. Each function throws InputError where NIR cannot express its part.

#include "frontends/nir/graph.hpp"
#include "model/model.hpp"

namespace gsyn::nir {

/// Nodes of which each feeds the next.
using Chain = std::vector<Node>;

Chain layer_nodes(const Layer& layer, const Model& model, std::vector<std::string>& notes);
/// `wait` is the steps of delay that they must state.
Chain connection_nodes(const Connection& c, Index wait, const Model& model, std::vector<std::string>& notes);

/// Makes a step of `dt` in the node's times one of `step`.
void restate_times(Node& node, double dt, double step);
/// The same neurons at that step, in the form that snnTorch and SpikingJelly read. A Scale before them takes their
/// gain.
Chain restate_neurons(Node node, double dt, double step);
/// snnTorch fires above a threshold, and SpikingJelly at it. Moves the threshold just enough for both to decide a tie
/// as gsyn does, and notes that for gsyn's own import.
void break_ties(Node& node);
/// Why those libraries may not run the node as gsyn does.
std::optional<std::string> other_libraries_note(const Node& node);
/// Moves each Scale into its neighbours, or else makes it a matrix or a convolution, since few importers have that
/// node.
void remove_scales(Graph& graph);

/// A convolution's setting for each axis. That of one axis is a scalar.
inline Array setting(const Extents& numbers) {
  Array array = Array::whole(numbers);
  if (numbers.size() == 1) array.shape.clear();
  return array;
}

/// Its axes count from the end, since importers disagree on whether the batch is the first.
inline Node flattening(const std::string& name, const Extents& shape) {
  return {
      name + "_flatten",
      "Flatten",
      {{"input_type", Array::whole(shape)}, {"start_dim", setting({-std::ssize(shape)})}, {"end_dim", setting({-1})}}};
}

/// The same value for each neuron.
inline Array filled(const Shape& layer, double value) {
  return {layer.features_first(), std::vector<double>(layer.neurons(), value)};
}

}  // namespace gsyn::nir
