#include <fmt/format.h>

#include "compute/ops/pointwise.hpp"
#include "core/text.hpp"
#include "frontends/petavision/keys/readers.hpp"
#include "model/schedule_keys.hpp"

namespace gsyn::petavision {
namespace {

std::size_t linked_layer(const Params& params, const std::string& key, const Layer& layer, const Model& model,
                         bool may_have_one_feature) {
  const std::size_t found = params.lookup(key, "layer", model.layer_names);
  Shape shape = model.layers[found].shape;
  if (may_have_one_feature && shape.features == 1) shape.features = layer.shape.features;
  if (shape != layer.shape) {
    params.fail(key,
                fmt::format("{} has shape {}, expected {}{}", quote(params.text(key)), model.layers[found].shape.text(),
                            layer.shape.text(), may_have_one_feature ? ", or that with one feature" : ""));
  }
  return found;
}

void read_reset(Params& params, Layer& layer, const Model& model) {
  const std::string key = "reset_to";
  if (layer.dynamics.potential().kind != Variable::Kind::state) params.fail(key, "this layer keeps no V");
  const Params own(params.value(key), Keys{Key::text("layer", "", "a layer's name")} + schedule_keys(""),
                   params.subject() + ": " + key, params.location(key), params.scope());
  const std::size_t source = linked_layer(own, "layer", layer, model, false);
  layer.dynamics.input_edges.push_back({reset_op(params, layer, model), source,
                                        model.layers[source].dynamics.potential(), layer.dynamics.potential(),
                                        read_schedule(own)});
}

}  // namespace

void add_layer_link_keys(Registry& registry) {
  const Keys own{Key::custom("reset_to",
                             "Sets V to the named layer's V just before the update, on step `at` of each period of "
                             "`every` steps. If the named layer keeps no V, its activity is taken.",
                             "{layer: NAME, every: N, at: N}")
                     .optional("never"),
                 Key::text("mask",
                           "Sets this layer's activity to 0 wherever the named layer's activity is 0. The named layer "
                           "has the same shape, or a single feature that masks all features.",
                           "a layer's name")
                     .optional("none"),
                 Key::text("inverse_mask",
                           "Sets this layer's activity to 0 wherever the named layer's activity is not 0. The named "
                           "layer has the same shape, or a single feature that masks all features.",
                           "a layer's name")
                     .optional("none")};
  registry.layers.common_keys = registry.layers.common_keys + own;
}

void read_layer_links(Params& params, Layer& layer, const Model& model) {
  Dynamics& dynamics = layer.dynamics;
  for (const char* key : {"mask", "inverse_mask"}) {
    if (dynamics.source && params.has(key))
      params.fail(key, "an input shows its samples as they are, for hold steps each");
  }
  if (params.has("reset_to")) read_reset(params, layer, model);
  for (const auto& [key, kind] :
       {std::pair("mask", Where::Kind::clear_at_zero), {"inverse_mask", Where::Kind::clear_elsewhere}}) {
    if (params.has(key))
      dynamics.input_edges.push_back({Where{kind}, linked_layer(params, key, layer, model, true), {}, {}, {}, true});
  }
  for (InputEdge& edge : dynamics.input_edges) {
    if (edge.from.kind == Variable::Kind::state) edge.from = model.layers[*edge.layer].dynamics.potential();
  }
}

}  // namespace gsyn::petavision
