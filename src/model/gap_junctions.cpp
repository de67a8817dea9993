#include "model/gap_junctions.hpp"

#include "compute/ops/movement.hpp"
#include "compute/ops/traits.hpp"
#include "neurons/built_in.hpp"

namespace gsyn {
namespace {

bool is_gap_junction(const Connection& c, const Model& model) {
  return !c.silent && model.layers[c.post].dynamics.gap_channel == c.channel;
}

// Users' names have no slashes, so these cannot clash with theirs.
std::size_t companion(Model& model, std::size_t original, const std::string& what, const Dynamics& dynamics) {
  Layer layer = model.layers[original];
  layer.name += "/" + what;
  if (const auto known = model.layer_names.find(layer.name)) return *known;
  layer.type = what;
  layer.dynamics = dynamics;
  layer.updates = {};
  model.layer_names.add(layer.name, model.layers.size());
  model.layers.push_back(std::move(layer));
  return model.layers.size() - 1;
}

Connection strength_of(Model& model, std::size_t i) {
  Connection c = model.connections[i];
  c.name += "/strength";
  c.sets = 1;
  c.pre = companion(model, c.pre, "ones", {Update::of(equations::built_in_step("ones")), {"", ""}});
  if (float& beyond = model.layers[c.pre].border.value; beyond != 0) beyond = 1;
  ++c.channel;
  if (c.lowered.weights) c.lowered.weights_of = i;
  c.lowered.weights.reset();
  c.learning.reset();
  c.normalisers.clear();
  return c;
}

}  // namespace

void check_gap_junction(const Params& params, const Connection& c, const Model& model) {
  if (!is_gap_junction(c, model)) return;
  const OpTraits traits = traits_of(c.lowered.op);
  if (!traits.pairing && !traits.listed_synapses && !(traits.copies() && traits.is_cellwise))
    params.fail("channel", "gap junctions need a conv, conv_transpose, local, dense, sparse or identity");
  if (params.has("release")) params.fail("release", "gap junctions are always open");
  if (params.has("bias") && params.value("bias").number() != 0.0)
    params.fail("bias", "gap junctions take no bias but 0");
}

void add_gap_junctions(Model& model) {
  for (std::size_t i = 0, count = model.connections.size(); i < count; ++i) {
    if (!is_gap_junction(model.connections[i], model)) continue;
    model.connections.push_back(strength_of(model, i));
    std::size_t& pre = model.connections[i].pre;
    if (model.layers[pre].dynamics.potential().kind == Variable::Kind::state)
      pre = companion(model, pre, "v",
                      {.update = Update::of(equations::built_in_step("input")), .channels = {}, .shows = pre});
  }
}

}  // namespace gsyn
