#pragma once

#include "model/registry.hpp"

namespace gsyn {

void add_accuracy_probe(Registry& registry);
void add_record_probe(Registry& registry);
/// stats, norms, energy and rates.
void add_figure_probes(Registry& registry);
void add_spikes_probe(Registry& registry);
void add_synapses_probe(Registry& registry);
void add_weights_probe(Registry& registry);

}  // namespace gsyn
