// The spiking layers whose own equations make the spike's rise.

#include <fmt/core.h>

#include "types/layers/layers.hpp"
#include "types/layers/neurons.hpp"

namespace gsyn {
namespace {

LayerType in_milliseconds(const std::string& name, double longest_step, std::string doc, Keys keys) {
  const auto build = [name, longest_step](Params& params, const Layer& layer, const Model& model) {
    if (model.simulation.dt > longest_step)
      params.warn("type", fmt::format("its time is in ms, and a dt of {} is too long for it", model.simulation.dt));
    return dynamics_of({params, layer, model}, name);
  };
  return {name, std::move(doc), std::move(keys), build, false, equations::built_in_text(name)};
}

Key number(const char* name, const char* fallback, const char* doc) { return neuron_key(name, doc).fallback(fallback); }
Key conductance(const char* name, const char* fallback, const char* doc) {
  return size_key(name, doc).fallback(fallback);
}
Key positive(const char* name, const char* fallback, const char* doc) {
  return time_constant_key(name, doc).fallback(fallback);
}

LayerType izhikevich() {
  return in_milliseconds(
      "izhikevich", 1,
      "Izhikevich's neuron, in mV and ms. Euler steps integrate dV/dt = 0.04 V² + 5 V + 140 − u + bias + G and du/dt = "
      "a · (b · V − u). Where V ≥ 30, the neuron fires, V = c and u += d. The recovery variable u starts at b · V. The "
      "defaults give regular spiking.",
      {number("a", "0.02", "The rate of the recovery variable u, per ms, in du/dt = a · (b · V − u)."),
       number("b", "0.2", "The sensitivity of the recovery variable u to V, in du/dt = a · (b · V − u)."),
       number("c", "-65", "The value to which V is set after a spike, in mV."),
       number("d", "8", "The amount that each spike adds to the recovery variable u."),
       number("bias", "0", "A constant input that is added to dV/dt, in mV per ms."), start_key().fallback("-65")});
}

LayerType adex() {
  return in_milliseconds(
      "adex", 1,
      "The adaptive exponential integrate-and-fire neuron of Brette and Gerstner. Euler steps integrate C · dV/dt = gL "
      "· (EL − V) + gL · DeltaT · exp((V − VT) / DeltaT) + I + G − w and tauw · dw/dt = a · (V − EL) − w. Where V > "
      "Vcut, the neuron fires, V = Vr and w += b. Times are in ms, and G is in pA.",
      {positive("C", "281", "The membrane capacitance, in pF."),
       conductance("gL", "30", "The leak conductance, in nS."),
       number("EL", "-70.6", "The reversal potential of the leak, in mV."),
       number("VT", "-50.4", "The threshold of the exponential term, above which V rises to a spike, in mV."),
       positive("DeltaT", "2",
                "The slope factor of the exponential term, in mV. A smaller value gives a sharper onset of the spike."),
       neuron_key("Vcut", "The potential above which a spike is counted and V is reset, in mV.")
           .optional("VT + 5 · DeltaT"),
       number("Vr", "-70.6", "The value to which V is set after a spike, in mV."),
       number("a", "4", "The coupling of the adaptation current w to V, in nS."),
       number("b", "80.5", "The amount that each spike adds to the adaptation current w, in pA."),
       positive("tauw", "144", "The time constant of the adaptation current w, in ms."),
       number("I", "0", "A constant input current, in pA."), start_key().optional("EL")});
}

LayerType hodgkin_huxley() {
  return in_milliseconds(
      "hodgkin_huxley", 0.1,
      "The squid axon of Hodgkin and Huxley. Exponential Euler steps integrate C · dV/dt = gNa · m³ · h · (ENa − V) + "
      "gK · n⁴ · (EK − V) + gL · (EL − V) + I + G. A = 1 in the step where V rises above `threshold`. Times are in ms, "
      "and G is in µA/cm².",
      {positive("C", "1", "The membrane capacitance, in µF/cm²."),
       conductance("gNa", "120", "The sodium conductance with all channels open, in mS/cm²."),
       conductance("gK", "36", "The potassium conductance with all channels open, in mS/cm²."),
       conductance("gL", "0.3", "The leak conductance, in mS/cm²."),
       number("ENa", "50", "The reversal potential of sodium, in mV."),
       number("EK", "-77", "The reversal potential of potassium, in mV."),
       number("EL", "-54.387", "The reversal potential of the leak, in mV."),
       number("I", "0", "A constant input current, in µA/cm²."),
       number("threshold", "0", "A spike is counted when V rises above this potential, in mV. V is not reset."),
       start_key().fallback("-65")});
}

}  // namespace

void add_nonlinear_layers(Registry& registry) {
  for (const auto& describe : {izhikevich, adex, hodgkin_huxley}) registry.layers.add(describe());
}

}  // namespace gsyn
