#pragma once

// Plots with axes, as inline SVG.

#include <optional>
#include <string>
#include <vector>

#include "results/report/bins.hpp"
#include "results/report/picture.hpp"

namespace gsyn::report {

inline constexpr std::size_t most_curves = 8;

struct LinePlot {
  std::vector<Curve> curves;
  std::string x_label;
  std::string y_label;
  bool from_zero = false;
  std::optional<double> threshold{};
  double height = most_rows;
};

/// Each curve is a line through its means, within a band from its least to its most.
std::string draw(const LinePlot& plot);
std::string draw(const Raster& raster, const Timeline& timeline, const Colours& colours, bool marks_spikes);
/// A picture between axes that run from 0 at its top left corner.
std::string draw(const Picture& picture, const std::string& x_label, Index columns, const std::string& y_label,
                 Index rows);
/// A strip that says what the colours mean. `clipped` says that some values lie above their range.
std::string colour_key(const Colours& colours, const std::string& label, bool clipped = false);

}  // namespace gsyn::report
