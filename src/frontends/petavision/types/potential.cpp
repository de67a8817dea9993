#include "compute/ops/movement.hpp"
#include "compute/ops/pointwise.hpp"
#include "frontends/petavision/types/types.hpp"
#include "types/layers/transfer_keys.hpp"

namespace gsyn {
namespace {

Dynamics build_potential(Params& params, const Layer& layer, const Model& model) {
  const LayerKeys keys{params, layer, model};
  const std::size_t original = params.lookup("of", "layer", model.layer_names);
  if (model.layers[original].shape != layer.shape)
    params.fail("of", "it has shape " + model.layers[original].shape.text() + ", expected " + layer.shape.text());
  Dynamics dynamics = dynamics_with(keys, "rate", read_transfer(keys));
  dynamics.channels.clear();
  if (model.simulation.has_initial_step) dynamics.initial.emplace();
  const Variable shown{Variable::Kind::channel};
  dynamics.input_edges.push_back({Copy{}, original, {Variable::Kind::state}, shown, {}, true});
  if (params.has("spikelet"))
    dynamics.input_edges.push_back(
        {Where{Where::Kind::add_above_zero, params.single("spikelet")}, original, {}, shown});
  return dynamics;
}

}  // namespace

void add_potential_layer(Registry& registry) {
  const Keys own{
      Key::text("of", "The layer whose V is read. If that layer keeps no V, its activity is read.", "a layer's name"),
      Key::number("spikelet", "A number that is added to V wherever the activity of the layer `of` is above 0.")
          .optional("0")};
  registry.layers.add({"potential",
                       "Shows a function of another layer's potential: A = transfer(V). V is read at the moment of "
                       "this layer's update. No connection may lead into the layer.",
                       own + transfer_keys("linear"), build_potential});
}

}  // namespace gsyn
