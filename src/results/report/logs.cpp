// The lines of a log probe, in PetaVision's styles.

#include "core/text.hpp"
#include "results/report/csv_reader.hpp"
#include "results/report/figures.hpp"
#include "results/report/plots.hpp"

namespace gsyn::report {
namespace {

// The number after the last such mark, up to the next space or comma.
double number_after(const LineReader& lines, std::string_view line, std::string_view mark) {
  const std::size_t at = mark.empty() ? 0 : line.rfind(mark);
  if (at == std::string_view::npos) lines.fail("expected " + quote(mark));
  line.remove_prefix(at + mark.size());
  return lines.number(line.substr(0, line.find_first_of(" ,", line.find_first_not_of(' '))));
}

// The field that is so many before the last. Counting from the end passes over a message with commas.
double field_from_end(const LineReader& lines, std::string_view line, int before) {
  for (int i = 0; i < before; ++i) line = line.substr(0, line.rfind(','));
  return lines.number(line.substr(line.rfind(',') + 1));
}

// Calls visit(time, value) for each entry.
template <class Visit>
void for_each_logged(LineReader& lines, const std::string& style, const Visit& visit) {
  if (style == "energy" || style == "quotient") lines.next();
  while (std::optional<std::string_view> line = lines.next()) {
    if (style.starts_with("stats")) {
      visit(number_after(lines, *line, "t=="), number_after(lines, *line, "Avg=="));
    } else if (style == "named_time_scale") {
      const double time = number_after(lines, *line, "sim_time =");
      line = lines.next();
      if (line) visit(time, number_after(lines, *line, "timeScale ="));
    } else {
      visit(style == "quotient" ? field_from_end(lines, *line, 2) : number_after(lines, *line, ""),
            field_from_end(lines, *line, style == "time_scale" ? 2 : 0));
    }
  }
}

}  // namespace

void draw_log(const Desk& desk, const RunProbe& probe, const std::string& file) {
  const std::string style = probe.text("style");
  LineReader lines(desk.run.file(file));
  const auto step_at = [&](double time) {
    const double step = std::round(time / desk.run.dt);
    if (!(step >= 0 && step < 0x1p48)) lines.fail("expected a time within the run");
    return static_cast<Index>(step);
  };
  Index last = -1;
  for_each_logged(lines, style, [&](double time, double /*value*/) { last = std::max(last, step_at(time)); });
  if (last < 0) return desk.page.leave_out(file, nothing_recorded);
  lines.rewind();
  const Bins bins = Bins::over(last + 1);
  Series series(bins);
  for_each_logged(lines, style, [&](double time, double value) { series.add(std::min(step_at(time), last), value); });
  Timeline timeline = Timeline::of_steps(desk.run.dt);
  timeline.first = 0;

  std::string what = style.ends_with("time_scale") ? "time scale" : style;
  if (style.starts_with("stats")) what = style == "stats" ? "mean " + probe.text("variable") : "rate in Hz";
  const Topic topic =
      style == "stats_in_hertz" ? Topic::rates : (style.starts_with("stats") ? Topic::activity : Topic::energy);
  desk.page.add(Figure{topic, "Logged " + what + " of " + probe.text("layer"), file,
                       draw(LinePlot{{series.curve(what, timeline)}, timeline.label, what}),
                       binning_text(bins, timeline) + "Of the first batch element."});
}

}  // namespace gsyn::report
