// The answers that an accuracy probe listed.

#include <fmt/core.h>

#include <numeric>

#include "results/report/csv_reader.hpp"
#include "results/report/figures.hpp"
#include "results/report/html.hpp"
#include "results/report/plots.hpp"

namespace gsyn::report {
namespace {

// More classes make a picture without numbers.
constexpr Index most_tabled = 24;

// With many classes, neighbours share a row and a column.
struct Confusion {
  Index group = 1;
  Index side = 1;
  std::vector<Index> counts;
  std::vector<std::string> names;

  explicit Confusion(Index classes)
      : group(ceil_div(classes, most_rows)), side(ceil_div(classes, group)), counts(side * side), names(side) {}

  Index row_sum(Index row) const { return std::reduce(&counts[row * side], &counts[row * side] + side); }
  double share(Index row, Index column) const {
    return static_cast<double>(counts[row * side + column]) / static_cast<double>(std::max<Index>(row_sum(row), 1));
  }
  std::string name(Index i) const { return names[i].empty() ? std::to_string(i) : escape(names[i], 18); }
};

std::string confusion_table(const Confusion& matrix) {
  const bool turned = std::ranges::any_of(matrix.names, [](const std::string& name) { return name.size() > 3; });
  std::string html = R"(<div class="scroll"><table class="confusion"><tr><th>label \ answer</th>)";
  for (Index column = 0; column < matrix.side; ++column)
    html += fmt::format(R"(<th scope="col"><span{}>{}</span></th>)", turned ? R"( class="turned")" : "",
                        matrix.name(column));
  html += "<th>right</th></tr>";
  for (Index row = 0; row < matrix.side; ++row) {
    html += fmt::format(R"(<tr><th scope="row">{}</th>)", matrix.name(row));
    for (Index column = 0; column < matrix.side; ++column) {
      // The root lets rare mistakes show.
      const double depth = std::sqrt(matrix.share(row, column)) * (row == column ? -0.9 : 0.9);
      const Colour colour = Colours{Palette::two_way, -1, 1}.of(depth);
      html += fmt::format(R"(<td class="{}" style="background:#{:02x}{:02x}{:02x}">{}</td>)",
                          std::abs(depth) > 0.65 ? "dark" : (depth == 0 ? "none" : ""), colour[0], colour[1], colour[2],
                          count_text(matrix.counts[row * matrix.side + column]));
    }
    html += fmt::format("<th>{}</th></tr>", matrix.row_sum(row) > 0 ? percent_text(matrix.share(row, row)) : "");
  }
  return html + "</table></div>";
}

std::string confusion_picture(const Confusion& matrix) {
  Picture picture(matrix.side, matrix.side);
  for (Index row = 0; row < matrix.side; ++row) {
    for (Index column = 0; column < matrix.side; ++column)
      picture.at(row, column) = Colours{}.of(matrix.share(row, column));
  }
  const Index classes = matrix.side * matrix.group;
  return draw(picture, "answer", classes, "label", classes) + colour_key({}, "share of the row");
}

}  // namespace

void draw_confusion(const Desk& desk, const RunProbe& probe, const std::string& file) {
  const RunLayer& layer = desk.run.layer(probe.text("layer"));
  CsvReader table(desk.run.file(file));
  const std::size_t step = table.column("step");
  const std::array columns{table.column("label"), table.column("answer")};
  const std::array name_columns{table.find("label_name"), table.find("answer_name")};
  const Bins bins = Bins::over(last_step(table, desk.run.steps));
  Confusion matrix(layer.neurons);
  Series right(bins);
  while (bins.end > 0 && table.next()) {
    std::array<Index, 2> classes{};
    for (std::size_t i = 0; i < classes.size(); ++i) {
      classes[i] = table.whole(columns[i], layer.neurons - 1);
      std::string& name = matrix.names[classes[i] / matrix.group];
      if (name_columns[i] && name.empty()) name = table.text(*name_columns[i]);
    }
    ++matrix.counts[classes[0] / matrix.group * matrix.side + classes[1] / matrix.group];
    right.add(std::max<Index>(table.whole(step, bins.end) - 1, 0), classes[0] == classes[1] ? 1.0 : 0.0);
  }
  const Summary all = right.whole();
  if (all.count == 0) return desk.page.leave_out(file, nothing_recorded);
  std::string caption = fmt::format("{} of {} were right. A row has the answers for one label.",
                                    count_text(std::llround(all.sum)), count_text(all.count, "answer"));
  if (matrix.group > 1) caption += fmt::format(" Each {} classes share a row and a column.", matrix.group);
  desk.page.add(Figure{Topic::accuracy, fmt::format("Confusion of {}: {} right", layer.name, percent_text(all.mean())),
                       file, matrix.side <= most_tabled ? confusion_table(matrix) : confusion_picture(matrix),
                       caption});

  constexpr std::size_t fewest_points = 8;
  const Timeline timeline = Timeline::of_steps(desk.run.dt);
  const Curve curve = right.curve("right", timeline).without_band();
  // With a few answers to a point, the curve would only jump between 0 and 1.
  if (curve.points.size() < fewest_points || all.count < 10 * std::ssize(curve.points)) return;
  desk.page.add(Figure{Topic::accuracy, "Accuracy of " + layer.name + " over time", file,
                       draw(LinePlot{{curve}, timeline.label, "share of right answers", true}), ""});
}

}  // namespace gsyn::report
