#include "compute/neurons/retina.hpp"

#include "compute/ops/pointwise.hpp"
#include "frontends/petavision/types/types.hpp"
#include "types/layers/neuron_keys.hpp"

namespace gsyn {
namespace {

Dynamics build_retina(Params& params, const Layer& layer, const Model& model) {
  const double dt = model.simulation.dt;
  const auto chance = [&](const char* key) { return static_cast<float>(std::min(1.0, params.number(key) * dt)); };
  const RetinaNeuron neuron{{},
                            RandomStream(model.simulation.seed, layer.name),
                            params.boolean("spiking"),
                            static_cast<float>(dt),
                            chance("background"),
                            chance("foreground"),
                            params.single("dead_time"),
                            params.single("recovery")};
  constexpr double rested = 10;
  Dynamics dynamics = NeuronBuilder(layer, OnTile<RetinaNeuron>{neuron, {}})
                          .random_dynamics({"since_spike"}, {rested * neuron.dead_time});
  dynamics.spiking = neuron.fires;
  dynamics.initial.kind = InitialOutput::Kind::updates_alone;
  const Bursts bursts{dt, params.number("begin"), params.has("end") ? params.number("end") : HUGE_VAL,
                      params.number("burst_period"), params.number("burst_duration")};
  dynamics.input_edges.push_back({bursts, {}, {}, {Variable::Kind::channel, dynamics.channels.size()}});
  dynamics.channels.emplace_back("stimulus");
  return dynamics;
}

}  // namespace

void add_retina_layer(Registry& registry) {
  registry.layers.add(
      {"retina",
       "Fires with the chance p = min(1, background · dt) + B · min(1, foreground · dt) · G, where B is a stimulus "
       "that "
       "comes in bursts. At a time q after the dead time, that is multiplied by 1 − exp(−q / recovery).",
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
