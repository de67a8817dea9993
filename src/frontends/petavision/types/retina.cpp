#include "compute/ops/pointwise.hpp"
#include "frontends/petavision/types/types.hpp"
#include "types/layers/neurons.hpp"

namespace gsyn {
namespace {

Dynamics build_retina(Params& params, const Layer& layer, const Model& model) {
  const double dt = model.simulation.dt;
  const auto chance = [&](const char* key) { return std::min(1.0, params.number(key) * dt); };
  // A dead time on the grid must not end a step early.
  const double steps = params.number("dead_time") / dt;
  const bool is_on_grid = std::abs(steps - std::round(steps)) < 1e-3;
  constexpr double rested = 10;
  Dynamics dynamics = dynamics_of({params, layer, model}, params.boolean("spiking") ? "retina" : "retina_rate", {},
                                  {{"background", chance("background")},
                                   {"foreground", chance("foreground")},
                                   {"dead_steps", is_on_grid ? std::round(steps) : steps},
                                   {"start", rested * params.number("dead_time")}});
  if (model.simulation.has_initial_step) dynamics.initial.emplace();
  const Bursts bursts{dt, params.number("begin"), params.has("end") ? params.number("end") : HUGE_VAL,
                      params.number("burst_period"), params.number("burst_duration")};
  dynamics.input_edges.push_back({bursts, {}, {}, {Variable::Kind::channel, dynamics.channels.size() - 1}});
  return dynamics;
}

}  // namespace

void add_retina_layer(Registry& registry) {
  registry.layers.add(
      {"retina",
       "Fires with the chance p = min(1, background · dt) + B · min(1, foreground · dt) · G, where B is a stimulus "
       "that comes in bursts. At a time q after the dead time, that is multiplied by 1 − exp(−q / recovery).",
       {Key::number("foreground", "Spikes per unit of time, for a G of 1.").fallback("1"),
        Key::number("background", "Spikes per unit of time, without G.").fallback("0"),
        Key::boolean("spiking", "With false, A = p.").fallback("true"),
        Key::number("dead_time", "The time after a spike in which it cannot fire.").non_negative().fallback("0"),
        Key::number("recovery", "The time constant of its recovery.").non_negative().fallback("0"),
        Key::number("begin", "The time before which B is 0.").fallback("0"),
        Key::number("end", "The time from which B is 0.").optional("never"),
        Key::number("burst_period", "With 0, B is steady.").fallback("0"),
        Key::number("burst_duration", "B is 1 for this time in each period. With 0 it is a cosine.").fallback("0")},
       build_retina});
}

}  // namespace gsyn
