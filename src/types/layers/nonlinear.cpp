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
      "Izhikevich's neuron, in mV and ms. Euler steps of dV/dt = 0.04 V² + 5 V + 140 − u + bias + G and du/dt = a · "
      "(b · V − u); where V ≥ 30, A = 1, V = c and u += d. u starts at b · V. The defaults give regular spiking.",
      {number("a", "0.02", "The rate of recovery."), number("b", "0.2", "How recovery follows V."),
       number("c", "-65", "V after a spike."), number("d", "8", "What a spike adds to u."),
       number("bias", "0", "A steady current."), start_key().fallback("-65")});
}

LayerType adex() {
  return in_milliseconds(
      "adex", 1,
      "The adaptive exponential integrate-and-fire neuron of Brette and Gerstner, in mV, ms, pA, nS and pF. Euler "
      "steps of C · dV/dt = gL · (EL − V) + gL · DeltaT · exp((V − VT) / DeltaT) + I + G − w and tauw · dw/dt = a · (V "
      "− EL) − w; where V > Vcut, A = 1, V = Vr and w += b.",
      {positive("C", "281", "The capacitance."), conductance("gL", "30", "The conductance of the leak."),
       number("EL", "-70.6", "The potential that the leak pulls V to."),
       number("VT", "-50.4", "The potential from which V runs away."),
       positive("DeltaT", "2", "How gradually it does so."),
       neuron_key("Vcut", "The potential above which a neuron fires.").optional("VT + 5 · DeltaT"),
       number("Vr", "-70.6", "V after a spike."), number("a", "4", "How the adaptation current w follows V."),
       number("b", "80.5", "What a spike adds to w."), positive("tauw", "144", "The time constant of w."),
       number("I", "0", "A steady current."), start_key().optional("EL")});
}

LayerType hodgkin_huxley() {
  return in_milliseconds(
      "hodgkin_huxley", 0.1,
      "The squid axon of Hodgkin and Huxley, in mV, ms, µA/cm², mS/cm² and µF/cm². C · dV/dt = gNa · m³ · h · (ENa − "
      "V) + gK · n⁴ · (EK − V) + gL · (EL − V) + I + G, by exponential Euler steps. A = 1 in the step where V rises "
      "above the threshold.",
      {positive("C", "1", "The capacitance."), conductance("gNa", "120", "The largest sodium conductance."),
       conductance("gK", "36", "The largest potassium conductance."),
       conductance("gL", "0.3", "The conductance of the leak."),
       number("ENa", "50", "The reversal potential of sodium."),
       number("EK", "-77", "The reversal potential of potassium."),
       number("EL", "-54.387", "The reversal potential of the leak."), number("I", "0", "A steady current."),
       number("threshold", "0", "The potential above which V counts as a spike."), start_key().fallback("-65")});
}

}  // namespace

void add_nonlinear_layers(Registry& registry) {
  for (const auto& describe : {izhikevich, adex, hodgkin_huxley}) registry.layers.add(describe());
}

}  // namespace gsyn
