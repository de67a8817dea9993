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
       "Random spikes whose rate follows the drive, as in PetaVision's Retina. The probability of a spike is p = "
       "min(1, background · dt) + B · min(1, foreground · dt) · G, where the factor B lets the stimulus through in "
       "bursts.",
       {Key::number("foreground", "The firing rate that a drive of G = 1 adds, in spikes per unit of time.")
            .fallback("1"),
        Key::number("background", "The firing rate without drive, in spikes per unit of time.").fallback("0"),
        Key::boolean("spiking", "With `false`, the activity is the probability of a spike, and no spikes are drawn.")
            .fallback("true"),
        Key::number("dead_time",
                    "The absolute refractory period: the time after a spike during which a neuron cannot fire, in the "
                    "unit of `dt`.")
            .non_negative()
            .fallback("0"),
        Key::number("recovery",
                    "The relative refractory period: at a time q after the end of `dead_time`, the probability of a "
                    "spike is multiplied by 1 − exp(−q / recovery).")
            .non_negative()
            .fallback("0"),
        Key::number("begin", "The time before which the drive G has no effect, in the unit of `dt`.").fallback("0"),
        Key::number("end", "The time from which the drive G has no effect, in the unit of `dt`.").optional("never"),
        Key::number(
            "burst_period",
            "The period of the bursts in which the drive G acts, in the unit of `dt`. With 0, the drive acts steadily.")
            .fallback("0"),
        Key::number("burst_duration",
                    "The time at the start of each `burst_period` during which the drive G acts. With 0, G is "
                    "multiplied by cos(2π · t / burst_period) instead.")
            .fallback("0")},
       build_retina});
}

}  // namespace gsyn
