#include "model/layer_links.hpp"

#include <fmt/format.h>

#include "compute/ops/movement.hpp"
#include "compute/ops/pointwise.hpp"
#include "core/text.hpp"
#include "model/schedule_keys.hpp"

namespace gsyn {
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
  if (potential_of(layer).kind != Variable::Kind::state) params.fail(key, "this layer keeps no V");
  const Params own(params.value(key), Keys{Key::text("layer", "", "a layer's name")} + schedule_keys(""),
                   params.subject() + ": " + key, params.location(key), params.scope());
  const std::size_t source = linked_layer(own, "layer", layer, model, false);
  layer.dynamics.input_edges.push_back({layer.dynamics.reset.value_or(Copy{}), source,
                                        potential_of(model.layers[source]), potential_of(layer), read_schedule(own)});
}

void read_step_zero(const Params& params, Layer& layer, const Model& model) {
  if (!model.simulation.step_zero) params.fail("step_zero", "this key is only for a simulation with step_zero");
  layer.dynamics.initial.kind =
      params.text("step_zero") == "update" ? InitialOutput::Kind::updates : InitialOutput::Kind::silent;
}

Layer with_margin(Layer layer) {
  Source& source = *layer.dynamics.source;
  layer.name += "/margin";
  layer.shape.space = source.margin.around(layer.shape.batched(1)).space();
  layer.border = {};
  layer.dynamics.host_fills_halo = false;
  source.open = source.open_with_margin;
  return layer;
}

}  // namespace

Keys layer_link_keys() {
  return schedule_keys("It updates once in so many steps. On the others it receives nothing, and stays as it is.") +
         Keys{
             Key::custom("reset_to",
                         "On the steps that every and at give, V takes that layer's V, or its activity if it has none, "
                         "just before the update.",
                         "{layer: NAME, every: N, at: N}")
                 .optional("never"),
             Key::text("mask", "The activity becomes 0 where that layer's is 0. It may have a single feature.",
                       "a layer's name")
                 .optional("none"),
             Key::text("inverse_mask", "The activity becomes 0 where that layer's is not.", "a layer's name")
                 .optional("none"),
             Key::choice("step_zero",
                         "With update it also receives in that step, from earlier phases and without delay.",
                         {"silent", "update"})
                 .optional("it shows its start")};
}

Variable potential_of(const Layer& layer) {
  const std::vector<std::string>& states = layer.dynamics.states;
  return {!states.empty() && states.front() == "v" ? Variable::Kind::state : Variable::Kind::activity};
}

void read_layer_links(Params& params, Layer& layer, const Model& model) {
  Dynamics& dynamics = layer.dynamics;
  for (const char* key : {"every", "at", "mask", "inverse_mask"}) {
    if (dynamics.source && params.has(key))
      params.fail(key, "an input shows its samples as they are, for hold steps each");
  }
  layer.updates = read_schedule(params);
  if (params.has("reset_to")) read_reset(params, layer, model);
  if (params.has("step_zero")) read_step_zero(params, layer, model);
  for (const auto& [key, kind] :
       {std::pair("mask", Where::Kind::clear_at_zero), {"inverse_mask", Where::Kind::clear_elsewhere}}) {
    if (params.has(key))
      dynamics.input_edges.push_back({Where{kind}, linked_layer(params, key, layer, model, true), {}, {}, {}, true});
  }
  for (InputEdge& edge : dynamics.input_edges) {
    if (edge.from.kind == Variable::Kind::state) edge.from = potential_of(model.layers[*edge.layer]);
  }
  dynamics.relays &= !dynamics.varies() && layer.updates == Schedule{};
  if (dynamics.source && !dynamics.source->margin.empty() && !layer.border.copies_cells())
    dynamics.host_fills_halo = true;
}

void add_margins(Model& model) {
  std::set<std::size_t> transposed;
  for (const Connection& c : model.connections) {
    if (c.lowered.adjoint_of) transposed.insert(*c.lowered.adjoint_of);
  }
  for (std::size_t i = 0; i < model.connections.size(); ++i) {
    Connection& c = model.connections[i];
    const Layer pre = model.layers[c.pre];
    Halo& reach = c.lowered.reach;
    if (!pre.dynamics.source || !pre.dynamics.host_fills_halo || reach.empty()) continue;
    const Halo& margin = pre.dynamics.source->margin;
    const auto refuse = [&](const char* problem) {
      throw InputError(c.location, fmt::format("connection {} reads the margin of {}, {}", quote(c.declared_name()),
                                               quote(pre.name), problem));
    };
    if (margin.merged(reach) != margin) refuse("and reaches beyond it");
    if (transposed.contains(i)) refuse("so its transpose needs edges: own");
    for (int axis = 0; axis < spatial_axes; ++axis) {
      reach.before[axis] -= margin.before[axis];
      reach.after[axis] -= margin.after[axis];
    }
    const Layer companion = with_margin(pre);
    if (!model.layer_names.find(companion.name)) {
      model.layer_names.add(companion.name, model.layers.size());
      model.layers.push_back(companion);
    }
    c.pre = *model.layer_names.find(companion.name);
  }
}

}  // namespace gsyn
