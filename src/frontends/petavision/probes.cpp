// A probe with one value for each batch element becomes a layer of one neuron, so that others can read it on the
// device.

#include <cmath>
#include <utility>

#include "core/text.hpp"
#include "frontends/petavision/parts.hpp"

namespace gsyn::pv {
namespace {

struct Figure {
  const Settings& keys;
  std::optional<Beat> beat{};  // on which it is evaluated
  bool is_wanted = false;      // by a file or a controller
  std::vector<Figure*> operands{};
  Index depth = 0;  // its phase after the layers'

  bool is(std::string_view ending) const {
    return keys.type() == zero_probe_type ? ending == "StatsProbe" : keys.type().ends_with(ending);
  }
  bool is_norm() const {
    return !is("StatsProbe") && !is("EnergyProbe") && !is("QuotientProbe") && !is("TimeScaleProbe");
  }
  bool writes() const { return keys.flag("textOutputFlag", true); }
};

class ProbeTranslator {
 public:
  ProbeTranslator(Column& column, Mapping& layers) : column_(column), layers_(layers) {
    for (const Settings* keys : column.probe_groups) names_[keys->name()] = &figures_.emplace_back(Figure{*keys});
    for (const Link& link : column.links) {
      if (link.pre != nullptr && std::ranges::max(link.delays) > 0) delayed_.insert(link.pre);
    }
  }

  void translate() {
    for (Figure& figure : figures_) attempt(figure.keys, [&] { connect(figure); });
    for (Figure& figure : figures_) {
      attempt(figure.keys, [&] {
        figure.is("TimeScaleProbe") ? void(figure.beat = Beat{}) : need(figure, own_beat(figure), 0);
        if (figure.writes() || figure.is("TimeScaleProbe")) want(figure);
      });
    }
    for (const Figure& figure : figures_) {
      if (figure.beat && figure.is_wanted) attempt(figure.keys, [&] { add(figure); });
    }
  }

 private:
  Beat own_beat(const Figure& figure) const { return column_.trigger_of(figure.keys).value_or(Beat{}); }

  Figure& operand(const Settings& keys, const char* key) const {
    Figure& found = column_.find(names_, keys, key, "probe");
    if (found.is("StatsProbe") || found.is("TimeScaleProbe"))
      keys.fail(key, fmt::format("a {} is not supported here", found.keys.type()));
    return found;
  }

  void connect(Figure& figure) const {
    const Settings& keys = figure.keys;
    if (figure.is("TimeScaleProbe")) figure.operands = {&operand(keys, "targetName")};
    if (figure.is("QuotientProbe")) figure.operands = {&operand(keys, "numerator"), &operand(keys, "denominator")};
    if (figure.is("StatsProbe") || figure.is("TimeScaleProbe") || keys.text("energyProbe", "").empty()) return;
    Figure& energy = operand(keys, "energyProbe");
    if (!energy.is("EnergyProbe")) keys.fail("energyProbe", quote(energy.keys.name()) + " is no ColumnEnergyProbe");
    energy.operands.push_back(&figure);
  }

  // Whoever asks for a value evaluates it. Each figure's beat changes at most twice.
  void need(Figure& figure, const Beat& beat, Index chain) {
    constexpr Index longest_chain = 100;
    if (chain > longest_chain) figure.keys.fail({}, "the probes form a circle, or a chain of more than 100");
    const auto joined = [&figure](const Beat& first, const Beat& second) {
      if (first != second && first != Beat{} && second != Beat{})
        figure.keys.fail({}, "probes with different triggers need its value, which is not supported");
      return first == second ? first : Beat{};
    };
    const Beat all = joined(joined(figure.beat.value_or(beat), beat), own_beat(figure));
    if (all == figure.beat) return;
    for (Figure* other : figure.operands) {
      need(*other, all, chain + 1);
      figure.depth = std::max(figure.depth, other->depth + 1);
    }
    figure.beat = all;
  }

  static void want(Figure& figure) {
    if (std::exchange(figure.is_wanted, true)) return;
    for (Figure* other : figure.operands) want(*other);
  }

  Index phase_of(const Figure& figure) const { return column_.last_phase + 2 + figure.depth; }

  Thresholds thresholds_of(const Settings& keys) const {
    if (!keys.type().ends_with("LCAProbe"))
      return {keys.number(keys.type() == "L0NormProbe" ? "nnzThreshold" : "VThresh", 0), 0, 0,
              keys.type().starts_with("Firm") ? keys.number("VWidth", 0) : 0};
    const Sheet& target = column_.sheet(keys, target_key(keys));
    if (target.keys.has("verticesV") || is_infinite(target.keys.number("VThresh", HUGE_VAL)))
      keys.fail(target_key(keys), quote(target.name) + " needs a VThresh, and no vertices");
    return Thresholds::of(target.keys);
  }

  double coefficient_of(const Settings& keys) const {
    if (!keys.type().ends_with("LCAProbe")) return keys.number("coefficient", 1);
    const double level = thresholds_of(keys).level;
    return keys.type().starts_with("L0") ? level * level / 2 : level;
  }

  static Mapping feed(const Settings& keys, const char* type, const std::string& pre) {
    return Mapping(keys.location()).set("type", type).set("pre", pre).set("post", keys.name());
  }

  // Returns the layer to measure.
  std::string masked(const Settings& keys, const Sheet& target, bool at_zero) {
    if (keys.text("maskLayerName", "").empty()) return target.name;
    keys.differs("maskLayerName", "accepts a probe's mask and ignores it");
    const std::string name = keys.name() + ".masked";
    Mapping layer(keys.location());
    layer.set("type", "linear")
        .set("shape", target.shape())
        .set("phase", column_.last_phase + 1)
        .set("mask", column_.sheet(keys, "maskLayerName").name);
    layers_.add(name, at_zero ? layer.set("step_zero", "update") : layer);
    column_.connections.add(name, feed(keys, "identity", target.name).set("post", name));
    return name;
  }

  void describe_norm(const Figure& figure, Mapping& layer, Mapping& log) {
    const Settings& keys = figure.keys;
    const Sheet& target = column_.sheet(keys, target_key(keys));
    const bool at_zero = own_beat(figure).at_zero();
    if (delayed_.contains(&target))
      keys.differs(target_key(keys), "measures stale activity of a layer that feeds a delay");
    Mapping total = feed(keys, "total", masked(keys, target, at_zero));
    if (keys.type().starts_with("L2")) {
      total.set("of_each", "square");
      if (const double power = keys.number("exponent", 1) / 2; power != 1)
        layer.set("type", "rate").set("transfer", "linear").set("v", "difference").set("power", power);
    } else if (keys.type().starts_with("L1")) {
      total.set("of_each", "size");
    } else {
      const Thresholds f = thresholds_of(keys);
      const bool counts = keys.type().starts_with("L0");
      total.set("of_each", counts ? "count" : "firm_cost").set("level", counts ? f.level : f.level + f.width);
    }
    column_.connections.add(keys.name() + ".total", total);
    if (at_zero) layer.set("step_zero", "update");
    log.set("style", "norm").set("neurons", checked_count(target.shape())).set_unless("step_zero", at_zero, false);
  }

  void describe_sum(const Figure& figure, Mapping& layer, Mapping& log) {
    const Settings& keys = figure.keys;
    const bool divides = figure.is("QuotientProbe");
    for (std::size_t i = 0; i < figure.operands.size(); ++i) {
      const Settings& term = figure.operands[i]->keys;
      Mapping from = feed(keys, "identity", term.name());
      if (divides && i == 1) from.set("channel", "inhibitory");
      if (!divides) from.set_unless("scale", coefficient_of(term), 1);
      column_.connections.add(
          keys.name() + "." + (divides ? std::array{"numerator", "denominator"}.at(i) : term.name()), from);
    }
    if (column_.trigger_of(keys)) keys.differs("triggerLayerName", "ignores the trigger of this probe");
    log.set("style", divides ? "quotient" : "energy");
    if (!divides) return;
    layer.set("type", "rate").set("transfer", "linear").set("v", "quotient");
    log.set_unless("message", keys.text("message", ""), "");
  }

  void describe_controller(const Figure& figure, Mapping& layer, Mapping& log) {
    const Settings& keys = figure.keys;
    const double ceiling = keys.number("baseMax", 1);
    layer.set("type", "time_scale")
        .set("phase", -1)
        .set("least", keys.number("baseMin", 1))
        .set("ceiling", ceiling)
        .set("tau_factor", keys.number("tauFactor", 1))
        .set("growth", keys.number("growthFactor", 1));
    if (figure.is("KneeTimeScaleProbe"))
      layer.set("knee", keys.number("kneeThresh", 1)).set("knee_slope", keys.number("kneeSlope", 1));
    if (figure.is("LogTimeScaleProbe")) {
      const double fading = std::log(keys.number("logSlope", 1)) / (keys.number("logThresh", 1024) - ceiling);
      if (!std::isfinite(fading)) keys.fail("logSlope", "expected one above 0, and a logThresh other than baseMax");
      layer.set_unless("growth_fading", fading, 0);
    }
    if (const std::optional<Beat> beat = column_.trigger_of(keys)) {
      Mapping restart(keys.location("triggerLayerName"));
      beat->write(restart);
      layer.set("restart", restart.value());
    } else {
      keys.differs({}, "restarts a controller without a trigger on every step");
    }
    column_.connections.add(keys.name() + ".energy", feed(keys, "identity", keys.text("targetName")));
    log.set("style", keys.flag("writeTimeScaleFieldnames", true) ? "named_time_scale" : "time_scale");
  }

  void describe_stats(const Figure& figure, Mapping& log) const {
    const Settings& keys = figure.keys;
    const bool of_activity = keys.choice("buffer", {"Activity", "A", "MembranePotential", "V"}, "A").starts_with('A');
    const Sheet& target =
        of_activity ? column_.sheet(keys, target_key(keys)) : read_potential(column_, keys, target_key(keys));
    log.set("layer", target.name)
        .set("style", of_activity && target.keys.flag("sparseLayer", false) ? "stats_in_hertz" : "stats");
    if (!of_activity && keeps_potential(target)) log.set("variable", "v");
    log.set_unless("message", keys.text("message", ""), "")
        .set_unless("level", keys.number("nnzThreshold", 0), 0)
        .set_unless("step_zero", figure.beat->at_zero(), false);
  }

  void add(const Figure& figure) {
    const Settings& keys = figure.keys;
    Mapping log(keys.location());
    log.set("type", "log").set("layer", keys.name());
    if (figure.is("StatsProbe")) {
      describe_stats(figure, log);
    } else {
      Mapping layer(keys.location());
      layer.set("type", "linear").set("shape", std::vector{1}).set("phase", phase_of(figure));
      figure.is_norm()
          ? describe_norm(figure, layer, log)
          : (figure.is("TimeScaleProbe") ? describe_controller(figure, layer, log) : describe_sum(figure, layer, log));
      figure.beat->write(layer);
      layers_.add(keys.name(), layer);
    }
    if (!figure.writes()) return;
    const std::filesystem::path file = keys.text("probeOutputFile", "");
    if (file.has_parent_path())
      keys.warn("probeOutputFile", "its files are written to outputPath itself, without this folder");
    figure.beat->write(log.set_unless("file", file.filename().string(), ""));
    column_.probes.add(keys.name(), log);
  }

  Column& column_;
  Mapping& layers_;
  std::deque<Figure> figures_;
  std::map<std::string, Figure*> names_;
  std::set<const Sheet*> delayed_;
};

}  // namespace

const char* target_key(const Settings& keys) {
  return keys.has("targetName") && !keys.has("targetLayer") ? "targetName" : "targetLayer";
}

const std::vector<std::string>& probe_types() {
  static const std::vector<std::string> types{"StatsProbe",         zero_probe_type,    "L2NormProbe",
                                              "L1NormProbe",        "L0NormProbe",      "FirmThresholdCostFnProbe",
                                              "L1NormLCAProbe",     "L0NormLCAProbe",   "FirmThresholdCostFnLCAProbe",
                                              "ColumnEnergyProbe",  "QuotientProbe",    "AdaptiveTimeScaleProbe",
                                              "KneeTimeScaleProbe", "LogTimeScaleProbe"};
  return types;
}

void translate_probes(Column& column, Mapping& figures) { ProbeTranslator(column, figures).translate(); }

}  // namespace gsyn::pv
