#pragma once

#include <vector>

#include "compute/wiring/wiring_rule.hpp"
#include "core/shared_work.hpp"

namespace gsyn {

/// How many of `total` synapses go into each post neuron, if each synapse takes any of the rule's pairs, or any that is
/// still free, with the same chance.
std::vector<Index> draw_indegrees(const WiringRule& rule, Index total);

Index strata_for(const WiringRule& rule, Index outdegree);
/// How many of each pre neuron's synapses go into each stratum.
std::vector<Index> draw_strata_counts(const WiringRule& rule, Index outdegree, const SharedWork& shared);

}  // namespace gsyn
