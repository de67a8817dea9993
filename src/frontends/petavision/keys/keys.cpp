#include "frontends/petavision/keys/keys.hpp"

#include <map>
#include <set>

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

bool is_petavision_option(std::string_view type, std::string_view key) {
  static const std::map<std::string_view, std::set<std::string_view>> options{
      {"rate", {"v", "power"}},
      {"leaky_integrator", {"drive"}},
      {"lca", {"time_scale", "self_drive", "points", "slopes", "max"}},
      {"conductance_lif", {"noise_shares", "method", "cap", "gaps"}},
      {"transpose", {"edges"}},
      {"hebbian", {"late", "fading", "fading_every", "pre_age", "start_change"}}};
  return options.contains(type) && options.at(type).contains(key);
}

}  // namespace gsyn
