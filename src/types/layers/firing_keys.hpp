#pragma once

#include "compute/neurons/spiking.hpp"
#include "types/layers/neuron_keys.hpp"

namespace gsyn {

/// `threshold`, `rest`, `reset`, `refractory` and `start`, with these defaults.
Keys firing_keys(const std::string& threshold, const std::string& rest, const std::string& refractory);

struct FiringValues {
  PerNeuron threshold;
  PerNeuron rest;
  PerNeuron reset;
  PerNeuron refractory_steps;
  PerNeuron start;
  bool subtracts;

  explicit FiringValues(const LayerKeys& keys);

  template <class Neuron>
  void set(NeuronBuilder<Neuron>& builder) const {
    Firing& firing = builder.neuron.firing;
    builder.set(firing.threshold, threshold);
    builder.set(firing.rest, rest);
    builder.set(firing.reset, reset);
    builder.set(firing.refractory_steps, refractory_steps);
    firing.subtracts = subtracts;
  }
};

}  // namespace gsyn
