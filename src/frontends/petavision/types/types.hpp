#pragma once

// The layers and probes that exist for translated PetaVision models. Any model may use them.

#include "model/registry.hpp"

namespace gsyn {

void add_frames_layer(Registry& registry);
void add_formula_layer(Registry& registry);
void add_potential_layer(Registry& registry);
void add_retina_layer(Registry& registry);
void add_time_scale_layer(Registry& registry);
void add_pvp_probe(Registry& registry);
void add_log_probe(Registry& registry);
void add_require_zero_probe(Registry& registry);

/// From the keys `every`, `at` and `step_zero` of a probe.
ProbeSchedule read_line_schedule(const Params& params, const Model& model);
/// In step zero the layer shows what `shown`, which has no states, makes of its start as a drive.
void show_start_by(const Dynamics& shown, Dynamics& dynamics);

}  // namespace gsyn
