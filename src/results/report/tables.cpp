// The probes that write a few figures for each batch element.

#include <fmt/core.h>

#include "results/report/csv_reader.hpp"
#include "results/report/figures.hpp"
#include "results/report/html.hpp"
#include "results/report/plots.hpp"
#include "results/report/values.hpp"

namespace gsyn::report {
namespace {

struct Columns {
  Bins bins;
  Timeline timeline;
  std::vector<Series> series{};
};

std::vector<std::string> column_names(const RunProbe& probe) {
  if (probe.type == "stats") return {"mean", "std", "min", "max"};
  if (probe.type == "norms") return {"l0", "l1", "l2"};
  if (probe.type == "rates") return {"rate"};
  std::vector<std::string> names{"total"};
  if (const Entry* layers = probe.keys.entry("layers")) {
    for (const Value& layer : layers->value.items) names.push_back("of_" + layer.text);
  }
  return names;
}

Columns read_csv_columns(const Run& run, const std::string& file, const std::vector<std::string>& names) {
  CsvReader table(run.file(file));
  const std::size_t step = table.column("step");
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < std::min(names.size(), most_curves); ++i) places.push_back(table.column(names[i]));
  Columns columns{Bins::over(last_step(table, run.steps)), Timeline::of_steps(run.dt)};
  columns.series.assign(places.size(), Series(columns.bins));
  while (columns.bins.end > 0 && table.next()) {
    const Index frame = std::max<Index>(table.whole(step, columns.bins.end) - 1, 0);
    for (std::size_t i = 0; i < places.size(); ++i) columns.series[i].add(frame, table.number(places[i]));
  }
  return columns;
}

Columns read_npy_columns(const Run& run, const RunProbe& probe, const std::string& file, Index count) {
  Values values = Values::of_npy(run.file(file));
  const std::optional<Index> period = period_of(probe);
  const Index frames = values.shape().empty() ? 0 : values.shape().front();
  if (values.shape() != (period ? std::vector{frames, run.batch, count} : std::vector{frames, count}))
    values.reject(period ? fmt::format("[frames, {}, {}]", run.batch, count) : fmt::format("[samples, {}]", count));
  Columns columns{Bins::over(frames), period ? Timeline::of_steps(run.dt, *period) : Timeline::of_samples()};
  columns.series.assign(std::min<std::size_t>(count, most_curves), Series(columns.bins));
  for (Index row = 0; row < values.size() / count; ++row) {
    for (Index i = 0; i < std::ssize(columns.series); ++i)
      columns.series[i].add(period ? row / run.batch : row, values.at(row * count + i));
  }
  return columns;
}

}  // namespace

void draw_table(const Desk& desk, const RunProbe& probe, const std::string& file) {
  const std::vector<std::string> names = column_names(probe);
  const Columns columns = file.ends_with(".npy") ? read_npy_columns(desk.run, probe, file, std::ssize(names))
                                                 : read_csv_columns(desk.run, file, names);
  const Timeline& timeline = columns.timeline;
  std::vector<Curve> curves;
  Index rows = 0;
  for (std::size_t i = 0; i < columns.series.size(); ++i) {
    const Summary whole = columns.series[i].whole();
    rows = whole.count + whole.not_finite;
    if (names[i] != "std") desk.findings.see_values(probe, whole);
    curves.push_back(columns.series[i].curve(names[i].starts_with("of_") ? names[i].substr(3) : names[i], timeline));
  }
  if (rows == 0) return desk.page.leave_out(file, nothing_recorded);
  std::string caption = count_text(rows, "row") + ". ";
  if (rows > std::ssize(curves[0].points))
    caption += fmt::format("A line is the mean of the rows at each point{}. ",
                           probe.type == "rates" ? "" : ", within a band from the least to the most");

  if (probe.type == "rates")
    return draw_rate(desk, probe, file, curves[0], timeline,
                     caption + "The mean is " + number_text(columns.series[0].whole().mean()) + ".");
  if (probe.type == "energy") {
    if (names.size() > curves.size())
      caption += fmt::format("Only {} of the {} terms are drawn.", curves.size() - 1, names.size() - 1);
    return desk.page.add(Figure{Topic::energy, "Energy and its terms", file,
                                draw(LinePlot{curves, timeline.label, "energy", true}), caption});
  }
  const std::string variable = probe.text("variable");
  std::string html;
  if (probe.type == "stats") {
    const std::optional<double> threshold =
        variable == "v" ? desk.run.layer(probe.text("layer")).number("threshold") : std::nullopt;
    html = draw(LinePlot{{curves[0], curves[2], curves[3]}, "", variable, false, threshold, 120}) +
           draw(LinePlot{{curves[1]}, timeline.label, "std", true, {}, 50});
  } else {
    for (const Curve& curve : curves)
      html += draw(LinePlot{{curve}, &curve == &curves.back() ? timeline.label : "", curve.name, true, {}, 56});
  }
  desk.page.add(Figure{variable == "activity" ? Topic::activity : Topic::potentials,
                       fmt::format("{} of {} in {}", probe.type == "stats" ? "Statistics" : "Norms", variable,
                                   watched_text(desk.run, probe)),
                       file, html, caption});
}

}  // namespace gsyn::report
