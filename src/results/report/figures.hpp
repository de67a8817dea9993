#pragma once

// The figures of each kind of file. All throw InputError for a file that they cannot draw.

#include "results/report/findings.hpp"
#include "results/report/page.hpp"

namespace gsyn::report {

/// What a figure is made from, and where it goes.
struct Desk {
  const Run& run;
  Page& page;
  Findings& findings;
};

inline constexpr const char* nothing_recorded = "it is empty, since the run ended before the probe was first due";

void draw_network(const Desk& desk);
/// The same diagram as a picture with its caption, which need no style sheet and no script.
std::string network_html(const Run& run);
/// Of training.csv, with validation.csv where the run has that.
void draw_learning_curves(const Desk& desk, const std::string& file);
void draw_sweep_table(const Desk& desk, const std::string& file);
/// Of stats, norms, energy, and the rates of a layer.
void draw_table(const Desk& desk, const RunProbe& probe, const std::string& file);
void draw_log(const Desk& desk, const RunProbe& probe, const std::string& file);
void draw_spike_list(const Desk& desk, const RunProbe& probe, const std::string& file);
/// Of record, the rates of neurons, and pvp for a layer.
void draw_recording(const Desk& desk, const RunProbe& probe, const std::string& file);
/// Returns false unless the probe watches a reconstruction or its error, and another one has the inputs to match.
bool draw_reconstruction(const Desk& desk, const RunProbe& probe, const std::string& file);
void draw_learned_weights(const Desk& desk, const RunConnection& connection, const std::string& file);
/// Of weights, and pvp for a connection.
void draw_weight_snapshots(const Desk& desk, const RunProbe& probe, const std::string& file);
void draw_confusion(const Desk& desk, const RunProbe& probe, const std::string& file);

/// A curve of activity per neuron and unit of time, which the findings see too.
void draw_rate(const Desk& desk, const RunProbe& probe, const std::string& file, const Curve& rate,
               const Timeline& timeline, const std::string& caption);

/// The figure of a raster whose cells hold sums over their bins. It shows their means, which `key` names. Without a
/// key, it shows only where they are not 0.
Figure raster_figure(Topic topic, std::string title, const std::string& file, Raster sums, const Timeline& timeline,
                     const std::string& key, const std::string& remarks);

/// The file of a built-in probe. For a log it is that of the first batch element.
std::string file_of(const RunProbe& probe);
/// "cells", or "part of cells"
std::string watched_text(const Run& run, const RunProbe& probe);
/// The steps between a probe's frames, or nothing where it follows samples.
std::optional<Index> period_of(const RunProbe& probe);
/// "A point is the mean of 84 steps. ", or nothing where it is one.
std::string binning_text(const Bins& bins, const Timeline& timeline, const std::string& mark = "point");

}  // namespace gsyn::report
