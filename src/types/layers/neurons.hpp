#pragma once

// From a type of neuron and a layer's keys to the layer's dynamics.

#include <map>

#include "neurons/built_in.hpp"
#include "types/layers/neuron_keys.hpp"

namespace gsyn {

using ParameterValues = std::map<std::string, PerNeuron>;

/// A parameter takes its value from `values`, or else from the layer's key of its name, or else from its default.
/// `live` names one that may change during the run.
Dynamics dynamics_of(const LayerKeys& keys, const equations::NeuronType& type, const ParameterValues& values = {},
                     std::string_view live = "");

/// Of a built-in type.
inline Dynamics dynamics_of(const LayerKeys& keys, const std::string& name, const equations::Choices& choices = {},
                            const ParameterValues& values = {}) {
  return dynamics_of(keys, *equations::built_in(name, choices), values, equations::live_parameter);
}

}  // namespace gsyn
