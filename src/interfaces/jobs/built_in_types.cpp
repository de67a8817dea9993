#include "interfaces/jobs/built_in_types.hpp"

#include "connections/connections.hpp"
#include "frontends/petavision/keys/keys.hpp"
#include "frontends/petavision/types/types.hpp"
#include "types/initialisers/initialisers.hpp"
#include "types/inputs/inputs.hpp"
#include "types/layers/layers.hpp"
#include "types/learning/learning.hpp"
#include "types/probes/probes.hpp"

namespace gsyn {

Registry own_types() {
  Registry registry;
  for (const auto& add : {add_input_layer,       add_images_layer,
                          add_events_layer,      add_stimulus_layers,
                          add_spiking_layers,    add_conductance_layer,
                          add_general_lif_layer, add_nonlinear_layers,
                          add_rate_layers,       add_lca_layer,
                          add_conv_connection,   add_dense_connection,
                          add_pool_connection,   add_identity_connection,
                          add_sparse_connection, add_conv_transpose_connection,
                          add_local_connection,  add_transpose_connection,
                          add_clone_connection,  add_batch_norm_connection,
                          add_lrn_connection,    add_lp_pool_connection,
                          add_slice_connection,  add_product_connection,
                          add_record_probe,      add_spikes_probe,
                          add_figure_probes,     add_weights_probe,
                          add_synapses_probe,    add_accuracy_probe,
                          add_initialisers,      add_learning_rules,
                          add_statement_rule,    add_normalisers}) {
    add(registry);
  }
  return registry;
}

Registry built_in_types() {
  Registry registry = own_types();
  for (const auto& add : {add_frames_layer, add_formula_layer, add_potential_layer, add_retina_layer,
                          add_time_scale_layer, add_patch_connection, add_rescale_connection, add_total_connection,
                          add_pvp_probe, add_log_probe, add_require_zero_probe, add_petavision_keys}) {
    add(registry);
  }
  return registry;
}

}  // namespace gsyn
