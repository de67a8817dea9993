#include "results/report/figures.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "results/report/html.hpp"
#include "results/report/plots.hpp"

namespace gsyn::report {

void draw_rate(const Desk& desk, const RunProbe& probe, const std::string& file, const Curve& rate,
               const Timeline& timeline, const std::string& caption) {
  const RunLayer& layer = desk.run.layer(probe.text("layer"));
  desk.findings.see_rate(probe, layer, rate, timeline);
  const bool counts_spares = desk.run.had_short_batch && period_of(probe) && !probe.flag("sequence");
  // A single step has so few spikes that its extremes would dwarf the mean.
  const std::string what = layer.spiking ? "spikes" : "activity";
  desk.page.add(
      Figure{Topic::rates, "Rate of " + watched_text(desk.run, probe), file,
             draw(LinePlot{{rate.without_band()}, timeline.label, what + " per unit of time", true}),
             caption + (counts_spares ? " The spare elements of a short batch count too, and get no input." : "")});
}

Figure raster_figure(Topic topic, std::string title, const std::string& file, Raster sums, const Timeline& timeline,
                     const std::string& key, const std::string& remarks) {
  std::vector<double> sizes;
  Summary all;
  for (Index row = 0; row < sums.rows; ++row) {
    for (Index bin = 0; bin < sums.bins.size(); ++bin) {
      double& cell = sums.at(row, bin);
      cell /= static_cast<double>(sums.bins.frames_in(bin));
      all.add(cell);
      if (cell > 0 && std::isfinite(cell)) sizes.push_back(cell);
    }
  }
  Colours colours = all.count > 0 ? Colours::for_range(all.least, all.most) : Colours{};
  if (all.least >= 0 && !sizes.empty()) {
    // A few bursts must not make all the other spikes pale.
    const auto high = sizes.begin() + std::ssize(sizes) * 95 / 100;
    std::ranges::nth_element(sizes, high);
    colours.most = *high;
  }
  const std::string legend = key.empty() ? "" : colour_key(colours, key, colours.most < all.most);
  return {topic, std::move(title), file, draw(sums, timeline, colours, key.empty()) + legend,
          sums.rows_text() + remarks + binning_text(sums.bins, timeline, "column") +
              (all.not_finite > 0 ? "Magenta marks NaN or infinity. " : "")};
}

std::string file_of(const RunProbe& probe) {
  if (probe.type == "pvp") return probe.name + ".pvp";
  if (probe.type == "log") {
    const std::filesystem::path name = probe.text("file").empty() ? probe.name + ".txt" : probe.text("file");
    return name.stem().string() + "_batchElement_0" + name.extension().string();
  }
  const bool is_array = probe.type == "record" || probe.type == "weights" || probe.text("format") == "npy" ||
                        probe.text("per") == "neuron";
  return probe.name + (is_array ? ".npy" : ".csv");
}

std::string watched_text(const Run& run, const RunProbe& probe) {
  const RunLayer& layer = run.layer(probe.text("layer"));
  return (region_of(probe, layer).neurons < layer.neurons ? "part of " : "") + layer.name;
}

std::optional<Index> period_of(const RunProbe& probe) {
  const Entry* every = probe.keys.entry("every");
  if (every == nullptr) return 1;
  if (every->value.text == "sample") return std::nullopt;
  const Index period = every->value.integer().value_or(0);
  if (period < 1)
    throw InputError(every->location,
                     "every: found " + quote(every->value.text) + ", expected a number of steps, or sample");
  return period;
}

std::string binning_text(const Bins& bins, const Timeline& timeline, const std::string& mark) {
  return bins.width > 1 ? fmt::format("A {} is the mean of {}. ", mark, count_text(bins.width, timeline.noun)) : "";
}

}  // namespace gsyn::report
