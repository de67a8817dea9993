#include "frontends/petavision/keys/keys.hpp"

#include "frontends/petavision/keys/readers.hpp"

namespace gsyn {

void add_petavision_keys(Registry& registry) {
  petavision::add_layer_link_keys(registry);
  petavision::add_step_zero_keys(registry);
  petavision::add_linked_weight_keys(registry);
  petavision::add_pvp_checkpoint_keys(registry);
  const auto read_layer = [](Params& params, Layer& layer, const Model& model) {
    petavision::read_layer_links(params, layer, model);
    petavision::read_initial_output(params, layer, model);
  };
  const auto finish = [](Model& model) {
    petavision::read_pvp_checkpoints(model);
    petavision::add_margins(model);
    petavision::clear_early_borders(model);
  };
  registry.extensions.push_back({petavision::read_step_zero, read_layer, petavision::read_linked_weights, finish});
}

}  // namespace gsyn
