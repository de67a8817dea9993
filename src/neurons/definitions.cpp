#include "neurons/definitions.hpp"

#include <fmt/core.h>

#include <functional>

namespace gsyn::equations {
namespace {

// The point from which a line starts is the last that V has reached. Beyond the ends, a slope of 0 stays flat.
std::string piecewise(int points) {
  const auto of_line = [points](const std::function<std::string(int)>& of_point) {
    std::string text;
    for (int i = points - 2; i > 0; --i) text += fmt::format("{} if v >= v{} else ", of_point(i), i);
    return text + of_point(0);
  };
  const auto at = [](char name) { return [name](int i) { return fmt::format("{}{}", name, i); }; };
  const auto rise = [](char name) { return [name](int i) { return fmt::format("{0}{1} - {0}{2}", name, i + 1, i); }; };
  return fmt::format(
      "line = ({1}) + ({2}) * ((v - ({3})) / ({4}))\n"
      "  first = below * v + (a0 - below * v0) if below != 0 else a0\n"
      "  last = above * v + (a{0} - above * v{0}) if above != 0 else a{0}\n"
      "  transfer = first if v < v0 else line if v < v{0} else last",
      points - 1, of_line(at('a')), of_line(rise('a')), of_line(at('v')), of_line(rise('v')));
}

std::string point_parameters(int points) {
  std::string text = "below: 0, above: 0, ";
  for (int i = 0; i < points; ++i) text += fmt::format("v{0}: 0, a{0}: 0, ", i);
  return text;
}

std::string for_each_synapse(const char* pattern) {
  std::string text;
  for (const char* channel : {"excitatory", "inhibitory", "slow_inhibitory"})
    text += (text.empty() ? "" : "\n  ") + fmt::format(fmt::runtime(pattern), channel);
  return text;
}

// A part may name only those after it, so that each is chosen once.
std::vector<Part> make_parts() {
  const auto shared = [](const char* name, const std::string& text) { return Part{name, {{"", {text}}}}; };
  const std::string excess = "excess = v - clip(v, -threshold if signed else -inf, threshold)\n  ";
  const Part::Form soft{"soft", {excess + "transfer = excess", "threshold: 0, signed: 0, "}};
  const Part::Form ramp{"ramp",
                        {excess + "transfer = excess * slope if abs(excess * slope) < abs(v) else v",
                         "threshold: 0, signed: 0, slope: 1, "}};
  const std::string decays = for_each_synapse("g_{0} *= exp(-dt / tau_{0})");
  // A draw that falls below the chance is uniform there, so it also gives the size.
  const std::string noise =
      for_each_synapse("draw = rand(); g_{0} += {0} + (noise_{0} * (draw / chance_{0}) if draw < chance_{0} else 0)");
  // The time constant changes by `growth` times its first value, and by `slope` for each unit of time.
  const std::string arma = R"(<noise>
  first = conductance; first_way = current / conductance
  <cap>
  lag = g_slow_inhibitory
  )" + decays + R"(
  last = conductance + (lag - g_slow_inhibitory if lags else 0)
  rate = dt / tau * first; growth = (first - last) / last; slope = growth / rate
  approach = -expm1(-rate if growth == 0 else -log1p(growth) / slope)
  share = 1 + (1 - rate) * log1p(-rate) / rate if abs(1 + slope) < 1e-3 else (1 - approach / rate) / (1 + slope)
  change = share * first_way + (approach - share) * (current / conductance))";
  return {
      {"transfer",
       {soft,
        ramp,
        {"linear", {"transfer = v", ""}},
        {"sigmoid", {"transfer = 1 / (1 + exp((threshold - v) * slope))", "threshold: 0, slope: 1, "}},
        {"4 points", {piecewise(4), point_parameters(4)}},
        {"16 points", {piecewise(16), point_parameters(16)}}}},
      {"threshold", {soft, ramp}},
      {"power", {{"none", {""}}, {"some", {" ** power"}}}},
      {"share", {{"euler", {"dt / tau"}}, {"exact", {"-expm1(-dt / tau)"}}}},
      {"plain_reset", {{"zero", {"v = 0"}}, {"subtract", {"v -= threshold"}}}},
      {"excess", {{"stop", {"\nrequire: (rate + G) * dt <= 1.01"}}, {"clip", {""}}}},
      {"current",
       {{"none", {"", ""}},
        {"some", {"v += from_current * current; current += current_share * (G - current)", ", current: 0"}}}},
      shared("general_parameters",
             "leak: 0, offset: 0, from_drive: 1, from_current: 0, current_share: 1, floor: -inf, level: 1, reset: 0, "
             "drop: 0, late_drop: 0, span: 1, subtracts: 0, fires_at: 0, start: 0"),
      {"capped",
       {{"end_of_step",
         {decays + "\n  <noise>\n  <cap>\n  change = -expm1(-dt / tau * conductance) * (current / conductance)"}},
        {"heun",
         {"<noise>\n  <cap>\n  first = dt / tau * current\n  " + decays +
          "\n  change = (first + dt / tau * (current - conductance * first)) / 2"}},
        {"arma", {arma}}}},
      shared("cap", for_each_synapse("g_{0} = min(g_{0}, cap)")),
      shared("conductance_parameters", R"(
  tau: 20, threshold: -55, rest: -70, refractory: 2, <firing_parameters>,
  reversal_excitatory: 0, reversal_inhibitory: -80, reversal_slow_inhibitory: -90,
  tau_excitatory: 5, tau_inhibitory: 10, tau_slow_inhibitory: 100,
  threshold_jump: 0, tau_threshold: 10, slow_inhibitory_jump: 0<noise 2>)"),
      shared("conductance_states", R"(channels: [excitatory, inhibitory, slow_inhibitory, gap, gap_strength, injected]
states: {v: start, refractory_steps: 0, adaptation: 0, g_excitatory: 0, g_inhibitory: 0, g_slow_inhibitory: 0})"),
      shared("conductance_firing", R"(spike: v >= threshold + adaptation and not waits
reset: |
  <reset>
  adaptation += threshold_jump
  g_slow_inhibitory += slow_inhibitory_jump)"),
      {"noise",
       {{"none", {for_each_synapse("g_{0} += {0}"), ""}},
        {"some", {noise, ",\n  " + for_each_synapse("noise_{0}: 0, chance_{0}: 0,")}}}},
      shared("firing_parameters", "reset: rest, subtracts: 0, start: rest"),
      shared("wait", "waits = refractory_steps > 0\n  refractory_steps = refractory_steps - 1 if waits else 0"),
      shared("reset",
             "v = v - (threshold - rest) if subtracts else reset\n  refractory_steps = floor(refractory / dt + 0.5)")};
}

}  // namespace

const std::vector<Part>& parts() {
  static const std::vector<Part> all = make_parts();
  return all;
}

const std::vector<Definition>& definitions() {
  static const std::vector<Definition> all{
      {"input", "channels: [input]\noutput: input"},
      {"ones", "output: 1"},
      // It has the further channels only so that the monitor sees them.
      {"watching", "channels: [shown, a, b, c, d]\noutput: shown"},
      {"linear", "output: G"},
      {"integrator", "states: {v: 0}\nequations: dv/dt = G\noutput: v"},
      {"rate", R"(parameters: {<transfer 2>min: -inf, max: inf}
equations: |
  v = G
  <transfer>
output: clip(transfer, min, max))"},
      {"combining", R"(parameters: {<transfer 2>min: -inf, max: inf, multiplies: 0, divides: 0, power: 1, start: 0}
states: {v: start}
update: v = (excitatory * inhibitory if multiplies else excitatory / inhibitory if divides else G)<power>
equations: |
  <transfer>
output: clip(transfer, min, max))"},
      {"leaky_integrator", R"(parameters: {<transfer 2>min: -inf, max: inf, tau: 1, jumps: 0, start: 0}
states: {v: start}
update: v += (1 if jumps else tau * leak) * G - leak * v
equations: |
  leak = -expm1(-dt / tau)
  <transfer>
output: clip(transfer, min, max))"},

      {"lca", R"(parameters: {tau: 100, <threshold 2>time_scale: 1, start: 0}
states: {v: start}
update: v += time_scale * (<share>) * (G + transfer - v)
equations: |
  <threshold>
output: transfer)"},
      {"lca_momentum",
       R"(parameters: {tau: 100, threshold: 1, slope: 1, signed: 0, momentum: 0, time_scale: 1, start: 0}
states: {v: start, change: 0}
update: change = time_scale * (<share>) * (G + transfer - v) + change * momentum; v += change
equations: |
  <threshold>
output: transfer)"},
      {"ista", R"(parameters: {tau: 100, threshold: 1, signed: 0, momentum: 0, time_scale: 1, start: 0}
states: {v: start, change: 0}
update: |
  rate = time_scale * (<share>)
  moved = v + (rate * G + momentum * change)
  next = moved - clip(moved, -(rate * threshold) if signed else -inf, rate * threshold)
  change = next - v; v = next
output: v)"},
      // These variants need the last activity itself, since V may be reset or the transfer be any.
      {"general_lca",
       R"(parameters: {<transfer 2>min: -inf, max: inf, tau: 100, self: 1, leak: 1, pull: 0, momentum: 0, time_scale: 1, start: 0}
states: {v: start, last_activity: 0, last_drive: 0}
update: |
  rate = time_scale * (<share>)
  driven = rate * (G + self * last_activity - (pull if last_activity > 0 else -pull if last_activity < 0 else 0))
  v += (driven - rate * leak * v) + momentum * last_drive
  last_drive = driven; last_activity = min(transfer, max)
equations: |
  <transfer>
output: last_activity)",
       true},
      {"time_scale",
       R"(parameters: {least: 1, first: 1, tau_factor: 1, growth: 1, growth_fading: 0, knee: inf, knee_slope: 1}
states: {scale: least, ceiling: first, last_energy: -1}
update: |
  old = ceiling
  changed = G != last_energy
  restarts = changed and (G > last_energy or last_energy <= 0 or G <= 0)
  wanted = tau_factor * last_energy / ((last_energy - G) / scale)
  scale = least if restarts else min(wanted, old) if changed else scale
  grown = old * (1 + growth * exp(growth_fading * (old - first)))
  ceiling = first if restarts else grown if changed and scale == old else old
  last_energy = G
  bends = ceiling > knee
  ceiling = old + (ceiling - old) * knee_slope if bends else ceiling
  scale = min(scale, ceiling) if bends else scale
output: scale)",
       true},

      {"poisson", "parameters: {rate: 0}\nspike: chance((rate + G) * dt)<excess>"},
      {"poisson_counts", "parameters: {rate: 0}\noutput: poisson((rate + G) * dt)"},
      {"retina", R"(parameters: {background: 0, foreground: 0, dead_steps: 0, recovery: 0, start: 0}
channels: [excitatory, inhibitory, stimulus]
states: {since_spike: start}
update: steps = round(since_spike / dt) + 1; since_spike = steps * dt; awake = (steps - dead_steps) * dt
spike: chance((background + stimulus * foreground * G) * (-expm1(-awake / recovery) if awake > 0 else 0))
reset: since_spike = 0)"},
      {"retina_rate", R"(parameters: {background: 0, foreground: 0, start: 0}
channels: [excitatory, inhibitory, stimulus]
states: {since_spike: start}
output: background + stimulus * foreground * G)"},

      {"plain_lif", R"(parameters: {tau: 20, threshold: 1, start: 0}
states: {v: start}
update: v += <share> * (G - v)
spike: v >= threshold
reset: <plain_reset>)"},
      {"lif", R"(parameters: {tau: 20, threshold: 1, rest: 0, refractory: 0, <firing_parameters>}
states: {v: start, refractory_steps: 0}
update: |
  <wait>
  v = v if waits else v + <share> * (G - (v - rest))
spike: v >= threshold and not waits
reset: |
  <reset>)"},
      {"current_lif", R"(parameters: {
  tau: 20, tau_synapse: 5, bias: 0, threshold: 1, rest: 0, refractory: 0, <firing_parameters>}
channels: [excitatory, inhibitory, injected]
states: {v: start, refractory_steps: 0, current: 0}
update: |
  <wait>
  current += G
  gain = dt / tau * exp(-dt / max(tau, tau_synapse)) * exprel(-abs(dt / tau - dt / tau_synapse))
  v = v if waits else v + (-expm1(-dt / tau) * (bias + injected - (v - rest)) + gain * current)
  current *= exp(-dt / tau_synapse)
spike: v >= threshold and not waits
reset: |
  <reset>)"},
      {"receptor_lif", R"(parameters: {
  tau: 20, tau_excitatory: 5, tau_inhibitory: 10, bias: 0,
  threshold: 1, rest: 0, refractory: 0, <firing_parameters>}
channels: [excitatory, inhibitory, injected]
states: {v: start, refractory_steps: 0, i_excitatory: 0, i_inhibitory: 0}
update: |
  <wait>
  i_excitatory += excitatory; i_inhibitory += inhibitory
equations: |
  tau * dv/dt = rest + bias + injected + i_excitatory - i_inhibitory - v (unless waits)
  tau_excitatory * di_excitatory/dt = -i_excitatory
  tau_inhibitory * di_inhibitory/dt = -i_inhibitory
spike: v >= threshold and not waits
reset: |
  <reset>)"},
      {"alpha_lif", R"(parameters: {
  tau: 20, tau_excitatory: 2, tau_inhibitory: 2, bias: 0,
  threshold: 1, rest: 0, refractory: 0, <firing_parameters>}
channels: [excitatory, inhibitory, injected]
states: {v: start, refractory_steps: 0, i_excitatory: 0, i_inhibitory: 0, rise_excitatory: 0, rise_inhibitory: 0}
update: |
  <wait>
  rise_excitatory += e * excitatory; rise_inhibitory += e * inhibitory
equations: |
  tau * dv/dt = rest + bias + injected + i_excitatory - i_inhibitory - v (unless waits)
  tau_excitatory * di_excitatory/dt = rise_excitatory - i_excitatory
  tau_inhibitory * di_inhibitory/dt = rise_inhibitory - i_inhibitory
  tau_excitatory * drise_excitatory/dt = -rise_excitatory
  tau_inhibitory * drise_inhibitory/dt = -rise_inhibitory
spike: v >= threshold and not waits
reset: |
  <reset>)"},
      {"adaptive_lif", R"(parameters: {
  tau: 20, threshold_jump: 0.1, tau_threshold: 200, threshold: 1, rest: 0, refractory: 0, <firing_parameters>}
states: {v: start, refractory_steps: 0, adaptation: 0}
update: |
  <wait>
equations: |
  tau * dv/dt = rest + G - v (unless waits)
  tau_threshold * dadaptation/dt = -adaptation
spike: v >= threshold + adaptation and not waits
reset: |
  <reset>
  adaptation += threshold_jump)"},
      {"nmda_lif", R"(parameters: {
  tau: 20, threshold: -55, rest: -70, refractory: 2, <firing_parameters>,
  reversal_excitatory: 0, reversal_inhibitory: -80, magnesium: 1,
  tau_excitatory: 2, tau_inhibitory: 10, tau_nmda: 100, tau_nmda_rise: 2}
channels: [excitatory, inhibitory, nmda, injected]
conductances: [excitatory, inhibitory, nmda]
states: {v: start, refractory_steps: 0, g_excitatory: 0, g_inhibitory: 0, g_nmda: 0, rise_nmda: 0}
update: |
  <wait>
  g_excitatory += excitatory; g_inhibitory += inhibitory; rise_nmda += nmda
  unblocked = 1 / (1 + magnesium / 3.57 * exp(-0.062 * v))
equations: |
  tau * dv/dt = rest - v + injected
    + (g_excitatory * exprel(-dt / tau_excitatory) + unblocked * g_nmda) * (reversal_excitatory - v)
    + g_inhibitory * exprel(-dt / tau_inhibitory) * (reversal_inhibitory - v) (unless waits)
  tau_excitatory * dg_excitatory/dt = -g_excitatory
  tau_inhibitory * dg_inhibitory/dt = -g_inhibitory
  dg_nmda/dt = rise_nmda * exprel(-dt / tau_nmda_rise) / tau_nmda_rise - g_nmda / tau_nmda
  tau_nmda_rise * drise_nmda/dt = -rise_nmda
method: exponential_euler
spike: v >= threshold and not waits
reset: |
  <reset>)"},
      {"conductance_lif", R"(parameters: {<conductance_parameters>}
<conductance_states>
conductances: [excitatory, inhibitory, slow_inhibitory]
update: |
  <wait>
  <noise>
equations: |
  tau * dv/dt = rest - v + gap - gap_strength * v + injected
  )" + for_each_synapse("  + g_{0} * exprel(-dt / tau_{0}) * (reversal_{0} - v)") +
                              R"( (unless waits)
  )" + for_each_synapse("tau_{0} * dg_{0}/dt = -g_{0}") +
                              R"(
  tau_threshold * dadaptation/dt = -adaptation
method: exponential_euler
<conductance_firing>)"},
      {"capped_conductance_lif",
       R"(parameters: {cap: inf, lags: 0, <conductance_parameters>}
<conductance_states>
update: |
  <wait>
  <capped>
  v = v if waits else v + change
  adaptation *= exp(-dt / tau_threshold)
equations: |
  conductance = 1 + gap_strength + g_excitatory + g_inhibitory + g_slow_inhibitory
  current = (rest - v) + (gap - gap_strength * v) + injected
  )" + for_each_synapse("  + g_{0} * (reversal_{0} - v)") +
           R"(
<conductance_firing>)",
       true},

      {"general_lif", R"(parameters: {<general_parameters>}
states: {v: start<current 2>}
update: |
  late = late_drop if v >= level else 0
  v = (v - leak * v) + (from_drive * G + offset)
  <current>
  v = max(v - late, floor)
spike: v >= level
reset: v = v - drop if subtracts else reset)"},
      {"general_counting", R"(parameters: {<general_parameters>}
states: {v: start, current: 0}
update: |
  late = count * late_drop
  v = (v - leak * v) + (from_drive * G + offset) + from_current * current
  current += current_share * (G - current)
  v = max(v - late, floor)
  spikes = count
  v = (v - spikes * drop if subtracts else reset) if spikes > 0 else v
equations: |
  count = max(floor((v - reset) / span) if fires_at else ceil((v - reset) / span) - 1, 1) if v >= level else 0
output: spikes)"},
      {"general_integrator", R"(parameters: {<general_parameters>}
states: {v: start, current: 0}
update: |
  v = max((v - leak * v) + (from_drive * G + offset) + from_current * current, floor)
  current += current_share * (G - current)
output: v)"},
      // To set V at the end of the next step is to be refractory for that step.
      {"general_set_next", R"(parameters: {leak: 0, from_current: 1, kept: 0, level: 1, rest: 0, reset: 0, start: 0}
states: {v: start, refractory_steps: 0, decayed_drive: 0}
update: |
  <wait>
  decayed_drive += G
  v = v if waits else v + (leak * (0 - (v - rest)) + from_current * decayed_drive)
  decayed_drive *= kept
spike: v >= level and not waits
reset: v = reset; refractory_steps = 1)"},

      {"izhikevich", R"(parameters: {a: 0.02, b: 0.2, c: -65, d: 8, bias: 0, start: -65}
states: {v: start, u: b * start}
update: |
  next = v + dt * ((0.04 * v + 5) * v + 140 - u + (bias + G))
  u += dt * a * (b * v - u)
  v = next
spike: v >= 30
reset: v = c; u += d)"},
      {"adex", R"(parameters: {
  C: 281, gL: 30, EL: -70.6, VT: -50.4, DeltaT: 2, Vcut: VT + 5 * DeltaT, Vr: -70.6,
  a: 4, b: 80.5, tauw: 144, I: 0, start: EL}
states: {v: start, w: 0}
equations: |
  C * dv/dt = gL * (EL - v) + gL * DeltaT * exp((v - VT) / DeltaT) + I + G - w
  tauw * dw/dt = a * (v - EL) - w
method: euler
spike: v > Vcut
reset: v = Vr; w += b)"},
      {"hodgkin_huxley",
       R"(parameters: {C: 1, gNa: 120, gK: 36, gL: 0.3, ENa: 50, EK: -77, EL: -54.387, I: 0, threshold: 0, start: -65}
states: {v: start, m: 0.0529, h: 0.5961, n: 0.3177}
equations: |
  C * dv/dt = gNa * m**3 * h * (ENa - v) + gK * n**4 * (EK - v) + gL * (EL - v) + I + G
  dm/dt = (1 - m) / exprel(-(v + 40) / 10) - 4 * exp(-(v + 65) / 18) * m
  dh/dt = 0.07 * exp(-(v + 65) / 20) * (1 - h) - h / (1 + exp(-(v + 35) / 10))
  dn/dt = 0.1 * (1 - n) / exprel(-(v + 55) / 10) - 0.125 * exp(-(v + 65) / 80) * n
method: exponential_euler
spike: v > threshold
refractory: v > threshold)"}};
  return all;
}

}  // namespace gsyn::equations
