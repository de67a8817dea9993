#include <cmath>

#include "frontends/petavision/parts.hpp"

namespace gsyn::pv {
namespace {

constexpr double hertz = 1e-3;

struct SynapseNames {
  const char* channel;
  const char* suffix;
  const char* reversal_key;
  double reversal;
  double tau;
};

constexpr std::array<SynapseNames, 3> synapse_names{{{"excitatory", "E", "Vexc", 0, 1},
                                                     {"inhibitory", "I", "Vinh", -75, 5},
                                                     {"slow_inhibitory", "IB", "VinhB", -90, 10}}};

std::string lif_method(const Sheet& sheet) {
  const std::string method = sheet.keys.text("method", "");
  if (method.starts_with('o')) return "end_of_step";
  if (method.starts_with('b')) return "heun";
  if (!method.empty() && method[0] != 'a') sheet.keys.choice("method", {"arma", "beginning", "original"});
  sheet.keys.differs("method", "rounds badly in arma while conductances die away, by some 0.1 mV");
  return sheet.is({"LIF"}) ? "arma_lagging" : "arma";
}

}  // namespace

void describe_lif(const Column& column, const Sheet& sheet, Mapping& layer) {
  const Settings& keys = sheet.keys;
  constexpr double cap = 10;
  const double rest = keys.number("Vrest", -70);
  const double threshold = keys.number("VthRest", -55);
  layer.set("type", "conductance_lif")
      .set("method", lif_method(sheet))
      .set("cap", cap)
      .set("tau", keys.positive("tau", 20))
      .set("rest", rest)
      .set("threshold", threshold);
  // V must pass the threshold here, and only reach it in gsyn. That matters where it can rest on it.
  if (threshold == rest) layer.set("threshold", std::nextafter(static_cast<float>(threshold), HUGE_VALF));
  layer.set("refractory", 0)
      .set("threshold_jump", keys.number("deltaVth", 5))
      .set("tau_threshold", keys.positive("tauVth", 10))
      .set("slow_inhibitory_jump", keys.number("deltaGIB", 1));
  std::vector<double> rates;
  for (const SynapseNames& names : synapse_names) {
    const std::string channel = names.channel;
    const std::string suffix = names.suffix;
    const double noise = keys.number("noiseAmp" + suffix, 0);
    const double rate = std::clamp(keys.number("noiseFreq" + suffix, 250) * hertz, 0.0, 1 / column.dt);
    layer.set("reversal_" + channel, keys.number(names.reversal_key, names.reversal))
        .set("tau_" + channel, keys.positive("tau" + suffix, names.tau));
    layer.set_unless("noise_" + channel, noise, 0);
    rates.push_back(noise != 0 ? rate : 0);
  }
  if (const double most = std::ranges::max(rates); most > 0) {
    for (double& rate : rates) rate /= most;
    layer.set("noise_rate", most).set("noise_shares", rates);
  } else {
    for (const SynapseNames& names : synapse_names) layer.erase(std::string("noise_") + names.channel);
  }
  if (sheet.is({"LIFGap"})) layer.set("gaps", "channels");
  set_start(column, sheet, layer, rest);
}

void describe_retina(const Column& column, const Sheet& sheet, Mapping& layer) {
  const Settings& keys = sheet.keys;
  const bool spikes = keys.flag("spikingFlag", true);
  const double frequency = keys.number("burstFreq", 1);
  const double duration = keys.number("burstDuration", 1000);
  layer.set("type", "retina")
      .set_unless("spiking", spikes, true)
      .set("foreground", keys.number("foregroundRate", 1) * hertz)
      .set_unless("background", keys.number("backgroundRate", 0) * hertz, 0)
      .set_unless("begin", keys.number("beginStim", 0), 0);
  if (const double end = keys.number("endStim", -1); end >= 0 && !is_infinite(end)) layer.set("end", end);
  if (frequency != 0) layer.set("burst_period", 1000 / frequency).set("burst_duration", duration);
  if (!spikes) return;
  layer.set("dead_time", keys.number("absRefractoryPeriod", 3)).set("recovery", keys.number("refractoryPeriod", 5));
  if (column.batch > 1) keys.differs("spikingFlag", "keeps one refractory clock for the whole batch");
}

}  // namespace gsyn::pv
