#pragma once

// A float32 state stalls where a step changes it by less than its last digit. Such a state gets a second float for
// the digits that the first drops.

#include "neurons/neuron_type.hpp"

namespace gsyn::equations {

/// The states that a step adds to or scales, and so could have a low part.
std::vector<std::size_t> accumulating_states(const NeuronType& type);

/// Whether one of those changes too slowly for float32, at these values of the parameters and the states.
bool is_slow(const NeuronType& type, std::size_t state, std::span<const double> parameters, std::vector<double> starts);

/// The step with a further state for each of these, its low part.
Step with_low_parts(const NeuronType& type, std::span<const std::size_t> states);

}  // namespace gsyn::equations
