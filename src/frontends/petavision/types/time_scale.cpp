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
       "Controls the step size of an `lca` layer, as PetaVision's AdaptiveTimeScaleProbe does. The drive G is the "
       "code's energy, and the activity A is a factor on `dt`. While the energy falls, A = tau_factor · energy / (the "
       "fall of the energy per unit of A), up to a ceiling that grows whenever A reaches it. When the energy rises, A "
       "and the ceiling return to their start values.",
       {Key::number("least", "The time scale at the start, and after each rise of the energy.").fallback("1"),
        Key::number("ceiling", "The upper bound on the time scale at the start, and after each rise of the energy.")
            .fallback("1"),
        Key::number("tau_factor", "The share of the energy that each step is meant to remove.").fallback("1"),
        Key::number("growth",
                    "The share by which the ceiling grows on each step in which the time scale reaches the ceiling.")
            .fallback("1"),
        Key::number("growth_fading",
                    "Multiplies `growth` by exp(growth_fading · the ceiling's rise above its start value), so a "
                    "negative value slows the growth.")
            .fallback("0"),
        Key::number("knee", "The ceiling above which each change of the ceiling is multiplied by `knee_slope`.")
            .optional("none"),
        Key::number("knee_slope", "The factor on each change of the ceiling while the ceiling is above `knee`.")
            .fallback("1"),
        Key::custom("restart",
                    "Returns the time scale and the ceiling to their start values on step `at` of each period of "
                    "`every` steps, by taking the energy as −1.",
                    "{every: N, at: N}")
            .optional("never")},
       build_time_scale});
}

}  // namespace gsyn
