#pragma once

#include "model/registry.hpp"

namespace gsyn::petavision {

/// `step_zero`, and the `start` that a layer without a state shows in that step.
void add_step_zero_keys(Registry& registry);
void read_step_zero(const Params& params, Simulation& simulation);
void read_initial_output(Params& params, Layer& layer, const Model& model);
/// Before step zero even a constant border is zero.
void clear_early_borders(Model& model);
/// What brings another layer's V to this one's.
AnyOp reset_op(Params& params, const Layer& layer, const Model& model);

/// `reset_to` and the masks.
void add_layer_link_keys(Registry& registry);
void read_layer_links(Params& params, Layer& layer, const Model& model);

/// `teaches`, `copies` and `normalise_patches`.
void add_linked_weight_keys(Registry& registry);
void read_linked_weights(std::span<const DeclaredConnection> all, Model& model);

/// `checkpoint.pvp`, and the `start_kept` that a run from such a folder needs.
void add_pvp_checkpoint_keys(Registry& registry);
void read_pvp_checkpoints(Model& model);

/// Gives each input with a margin a companion layer that includes it, which the connections with a reach then read.
void add_margins(Model& model);

}  // namespace gsyn::petavision
