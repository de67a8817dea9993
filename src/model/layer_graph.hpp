#pragma once

// Which layers feed which, and how late.

#include "model/model.hpp"

namespace gsyn {

/// For each layer, the layers that lead to it.
using LayerGraph = std::vector<std::vector<std::size_t>>;

/// Whether it is a transpose that reads what its original notes of each delivery.
bool reads_trace(const Model& model, const Connection& c);
/// The connections whose latest delivery leaves something that this one reads.
std::vector<std::size_t> followed_by(const Model& model, const Connection& c);
/// The least and the longest of the delays that its synapses have of their own.
std::pair<Index, Index> synapse_delays(const Connection& c);

/// What a layer's update needs: through connections, through the deliveries that those follow, and through input edges.
LayerGraph feeders_of(const Model& model);
/// A number for each layer, which the layers of one loop share. It never falls from a layer to those that it leads to.
std::vector<std::size_t> loop_numbers(const LayerGraph& graph);

/// The other connections whose learning leads to a change of this one's weights.
std::vector<std::size_t> learners_behind(const Model& model, std::size_t connection);
/// Whether its activity is always its first channel less its second.
bool is_relay(const Layer& layer);

}  // namespace gsyn
