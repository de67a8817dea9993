#pragma once

#include "neurons/neuron_type.hpp"
#include "types/layers/neuron_keys.hpp"

namespace gsyn {

/// The places, among the type's, of the parameters that the layer trains. Throws InputError for one that cannot be.
/// `is_free` says whether a parameter comes from the layer's key alone, with no other value that follows from it.
std::vector<std::size_t> find_trained(const LayerKeys& keys, const equations::NeuronType& type,
                                      const std::vector<bool>& is_free);

/// Evaluates the roots of a program on the layer's parameters.
using EvaluateRoots = std::function<std::vector<PerNeuron>(const equations::Program&, std::span<const equations::Id>)>;

/// `values` are those of all the type's parameters.
TrainedParameters train_parameters(const LayerKeys& keys, const equations::Hoisted& hoisted,
                                   std::span<const std::size_t> trained, const std::vector<PerNeuron>& values,
                                   const EvaluateRoots& evaluate);

}  // namespace gsyn
