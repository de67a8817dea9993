#include "compute/ops/movement.hpp"
#include "frontends/petavision/types/types.hpp"
#include "model/schedule_keys.hpp"
#include "types/layers/neurons.hpp"

namespace gsyn {
namespace {

Dynamics build_time_scale(Params& params, const Layer& layer, const Model& model) {
  constexpr float no_energy = -1;
  Dynamics dynamics = dynamics_of({params, layer, model}, "time_scale", {}, {{"first", params.number("ceiling")}});
  if (params.has("restart")) {
    const Params own(params.value("restart"), schedule_keys(""), params.subject() + ": restart",
                     params.location("restart"), params.scope());
    dynamics.input_edges.push_back({Fill{no_energy}, {}, {}, {Variable::Kind::channel}, read_schedule(own)});
  }
  return dynamics;
}

}  // namespace

void add_time_scale_layer(Registry& registry) {
  registry.layers.add(
      {"time_scale",
       "Chooses a time scale for an lca layer from an energy, which is its G. While that falls, A = tau_factor · "
       "energy / its fall per unit of A, up to a ceiling that grows when it is met. Otherwise both start again.",
       {Key::number("least", "The scale at the start.").fallback("1"),
        Key::number("ceiling", "The ceiling at the start.").fallback("1"),
        Key::number("tau_factor", "The share of the energy that a step is meant to take off.").fallback("1"),
        Key::number("growth", "The share by which the ceiling grows.").fallback("1"),
        Key::number("growth_fading", "Multiplies that by exp(this · the ceiling's rise so far).").fallback("0"),
        Key::number("knee", "Above this, the ceiling makes only a share of each change.").optional("none"),
        Key::number("knee_slope", "That share.").fallback("1"),
        Key::custom("restart", "On these steps the energy counts as −1.", "{every: N, at: N}").optional("never")},
       build_time_scale});
}

}  // namespace gsyn
