#include <fmt/core.h>

#include "layers/layers.hpp"
#include "neurons/neurons.hpp"

namespace gsyn {
namespace {

template <class Neuron>
Dynamics driven(const Neuron& neuron, std::vector<std::string> states) {
  return {Update<Neuron>{neuron}, {"excitatory", "inhibitory"}, std::move(states), Neuron::spiking};
}

LayerType linear() {
  return {"linear", "A = G, where G = excitatory − inhibitory.", {}, [](Params&, const Layer&, const Simulation&) {
            Dynamics dynamics = driven(LinearNeuron{}, {});
            dynamics.relays = true;
            return dynamics;
          }};
}

LayerType integrator() {
  return {"integrator", "V += dt · G; A = V.", {}, [](Params&, const Layer&, const Simulation& simulation) {
            return driven(IntegratorNeuron{{}, static_cast<float>(simulation.dt)}, {"v"});
          }};
}

LayerType lif() {
  const auto build = [](Params& params, const Layer&, const Simulation& simulation) {
    const double tau = params.number("tau");
    if (tau < simulation.dt) {
      params.warn("tau", fmt::format("tau {} is below dt {}, so V overshoots G on every step", tau, simulation.dt));
    }
    const auto dt_over_tau = static_cast<float>(simulation.dt / tau);
    return driven(LifNeuron{{}, dt_over_tau, params.single("threshold"), params.text("reset") == "subtract"}, {"v"});
  };
  return {
      "lif",
      "Leaky integrate-and-fire: V += (dt / tau) · (G − V); A = 1 where V ≥ threshold, and V is reset in that step.",
      {Key::number("tau", "The membrane time constant, in the unit of dt.").positive(),
       Key::number("threshold", "The potential at which a neuron fires.").fallback("1"),
       Key::choice("reset", "Sets V to 0, or takes the threshold off.", {"zero", "subtract"}).fallback("zero")},
      build};
}

LayerType poisson() {
  const auto build = [](Params& params, const Layer& layer, const Simulation& simulation) {
    const double rate = params.number("rate");
    constexpr double rounding = 1e-9;
    if (rate * simulation.dt > 1 + rounding) {
      params.fail("rate",
                  fmt::format("found {}, expected at most 1 / dt = {:g}. Rates are per unit of time: with dt in "
                              "ms, 20 Hz is 0.02",
                              rate, 1 / simulation.dt));
    }
    const RandomStream random(simulation.seed, layer.name);
    return driven(PoissonNeuron{{}, random, params.single("rate"), static_cast<float>(simulation.dt)}, {});
  };
  return {"poisson",
          "Random spikes: A = 1 with probability (rate + G) · dt, so connections into it set its rate.",
          {Key::number("rate", "Spikes per unit of time, at most 1 / dt.").non_negative().fallback("0")},
          build};
}

}  // namespace

void add_driven_layers(Registry& registry) {
  for (const auto& describe : {linear, integrator, lif, poisson}) registry.layers.add(describe());
}

}  // namespace gsyn
