#pragma once

#include <vector>

#include "compute/wiring/wiring_rule.hpp"

namespace gsyn {

/// How many of `total` synapses go into each post neuron, if each synapse takes any of the rule's pairs, or any that is
/// still free, with the same chance.
std::vector<Index> draw_indegrees(const WiringRule& rule, Index total);

}  // namespace gsyn
