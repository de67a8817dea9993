#pragma once

// The rules by which a layer is called silent or saturated.

#include "results/report/bins.hpp"
#include "results/report/page.hpp"

namespace gsyn::report {

bool is_silent(const RunLayer& layer);
bool is_saturated(const RunLayer& layer, double dt);

/// Looks for faults in what the probes and run.json show, and tells the page.
class Findings {
 public:
  Findings(const Run& run, Page& page) : run_(run), page_(page) {}

  /// `rate` is the activity per neuron and unit of time.
  void see_rate(const RunProbe& probe, const RunLayer& layer, const Curve& rate, const Timeline& timeline);
  /// Of the watched neurons, `quiet` were never active, though the others were so often that chance does not explain
  /// it.
  void see_quiet_neurons(const RunLayer& layer, Index quiet, Index watched, double events);
  /// Any values of a probe. Those of a potential help to explain a silent layer.
  void see_values(const RunProbe& probe, const Summary& values);
  void see_unchanged_weights(const RunConnection& connection);
  /// Goes last.
  void judge_counts();

 private:
  std::string cause_of_silence(const RunLayer& layer) const;

  const Run& run_;
  Page& page_;
  std::map<std::string, double> highest_potentials_;
};

}  // namespace gsyn::report
