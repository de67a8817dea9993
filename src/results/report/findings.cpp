#include "results/report/findings.hpp"

#include <fmt/core.h>

#include <span>

#include "results/report/html.hpp"

namespace gsyn::report {
namespace {

constexpr double saturated_share = 0.9;

std::string named(const RunPart& part) { return "“" + part.name + "”"; }

// The share of the steps on which a neuron can fire at most.
double highest_share(const RunLayer& layer, double dt) {
  return 1 / (1 + std::round(layer.number("refractory").value_or(0) / dt));
}

// As for a run's warnings: a single number, such as a cost, may well be 0 throughout.
bool should_be_active(const RunLayer& layer) {
  const std::string every = layer.text("every");
  return (every.empty() || every == "1") && (layer.spiking || layer.neurons > 1);
}

std::string saturation_text(const RunLayer& layer, double share, double dt) {
  if (!layer.spiking)
    return fmt::format("is active in {} of its updates, so its code is not sparse.", percent_text(share));
  const double limit = highest_share(layer, dt);
  return fmt::format("fires on {} of the steps{}.", percent_text(share),
                     limit < 1 ? ", and its refractory period allows " + percent_text(limit) : "");
}

}  // namespace

bool is_silent(const RunLayer& layer) { return layer.active_share == 0.0 && should_be_active(layer); }

bool is_saturated(const RunLayer& layer, double dt) {
  return (layer.spiking || layer.type == "lca") && layer.active_share >= saturated_share * highest_share(layer, dt);
}

void Findings::see_rate(const RunProbe& probe, const RunLayer& layer, const Curve& rate, const Timeline& timeline) {
  const std::vector<Point>& points = rate.points;
  if (points.empty() || is_silent(layer) || is_saturated(layer, run_.dt) || !should_be_active(layer)) return;
  const auto is_active = [](const Point& point) { return point.least != 0 || point.most != 0; };
  const Index active = std::ranges::count_if(points, is_active);
  const std::string where = fmt::format("Where probe {} looks, layer {}", named(probe), named(layer));
  if (active == 0) return page_.add(Finding{Finding::Kind::partly_silent, layer.name, where + " was never active."});

  constexpr Index fewest_points = 8;
  if (std::ssize(points) < fewest_points) return;
  const Index lasted = points.rend() - std::find_if(points.rbegin(), points.rend(), is_active);
  const Index silent = std::ssize(points) - lasted;
  // A layer that is seldom active has long pauses anyway.
  if (4 * silent >= std::ssize(points) && silent * active >= fewest_points * lasted) {
    page_.add(
        Finding{Finding::Kind::partly_silent, layer.name,
                fmt::format("{} fell silent by {} {}, and stayed so.", where,
                            timeline.noun == "sample" ? "sample" : timeline.label, number_text(points[lasted].x))});
  }
  Summary late;
  for (const Point& point : std::span(points).last(points.size() / 4)) late.add(point.mean * run_.dt);
  // A recording that skips steps can meet every spike of a regular neuron.
  const bool sees_all = probe.type != "record" || probe.text("every") == "1";
  if (layer.spiking && sees_all && late.mean() >= saturated_share * highest_share(layer, run_.dt)) {
    page_.add(Finding{Finding::Kind::saturated, layer.name,
                      fmt::format("In the last quarter of probe {}, layer {} {}", named(probe), named(layer),
                                  saturation_text(layer, late.mean(), run_.dt))});
  }
}

void Findings::see_quiet_neurons(const RunLayer& layer, Index quiet, Index watched, double events) {
  constexpr double enough_each = 10;
  if (!layer.spiking || 2 * quiet < watched || events < enough_each * static_cast<double>(watched)) return;
  page_.add(Finding{Finding::Kind::partly_silent, layer.name,
                    fmt::format("In layer {}, {} of the {} watched neurons never fired.", named(layer),
                                count_text(quiet), count_text(watched))});
}

void Findings::see_values(const RunProbe& probe, const Summary& values) {
  if (values.not_finite > 0) {
    page_.add(Finding{Finding::Kind::not_finite, probe.name,
                      fmt::format("Probe {} recorded NaN or infinity, which the curves leave out.", named(probe))});
  }
  if (probe.text("variable") != "v" || probe.type == "norms" || values.count == 0) return;
  double& highest = highest_potentials_.try_emplace(probe.text("layer"), values.most).first->second;
  highest = std::max(highest, values.most);
}

void Findings::see_unchanged_weights(const RunConnection& connection) {
  if (!connection.learns() || is_silent(run_.layers[connection.pre]) || is_silent(run_.layers[connection.post])) return;
  page_.add(Finding{Finding::Kind::not_learning, connection.declared_name,
                    fmt::format("The weights of connection {} are the same in every snapshot.", named(connection))});
}

std::string Findings::cause_of_silence(const RunLayer& layer) const {
  if (layer.is_input()) return "Its samples were all 0.";
  if (layer.incoming.empty()) return "No connection leads to it.";
  std::vector<const RunLayer*> sources;
  for (const std::size_t i : layer.incoming) {
    const RunConnection& c = run_.connections[i];
    if (!c.inhibits() && c.text("channel") != "none" && &run_.layers[c.pre] != &layer)
      sources.push_back(&run_.layers[c.pre]);
  }
  if (sources.empty()) return "No other layer excites it.";
  const auto active = std::ranges::find_if(sources, [](const RunLayer* pre) { return pre->active_share != 0.0; });
  if (active == sources.end())
    return fmt::format("What excites it is silent too: look at {} first.", named(*sources.front()));
  const std::string cause = fmt::format("Its input {} is active", named(**active));
  const auto highest = highest_potentials_.find(layer.name);
  const std::optional<double> threshold = layer.number("threshold");
  if (!threshold) return cause + ", so look at the weights between them.";
  if (highest == highest_potentials_.end())
    return fmt::format("{}, so the drive may be too weak for the threshold of {:g}. A probe of v would show it.", cause,
                       *threshold);
  return fmt::format("{}. The highest recorded potential is {}, and the threshold is {:g}.", cause,
                     number_text(highest->second), *threshold);
}

void Findings::judge_counts() {
  for (const RunLayer& layer : run_.layers) {
    if (is_silent(layer)) {
      page_.add(Finding{Finding::Kind::silent, layer.name,
                        fmt::format("Layer {} {}. {}", named(layer), layer.spiking ? "never fired" : "was never active",
                                    cause_of_silence(layer))});
    }
    if (is_saturated(layer, run_.dt)) {
      page_.add(
          Finding{Finding::Kind::saturated, layer.name,
                  fmt::format("Layer {} {}", named(layer), saturation_text(layer, *layer.active_share, run_.dt))});
    }
  }
  for (const RunConnection& c : run_.connections) {
    for (const std::size_t end : {c.pre, c.post}) {
      if (!c.learns() || !is_silent(run_.layers[end])) continue;
      page_.add(Finding{Finding::Kind::not_learning, c.declared_name,
                        fmt::format("Connection {} has nothing to learn from, since layer {} is silent.", named(c),
                                    named(run_.layers[end]))});
    }
  }
}

}  // namespace gsyn::report
