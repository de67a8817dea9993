// The loss and the accuracy of a training, batch by batch, with those of its validations.

#include "results/report/csv_reader.hpp"
#include "results/report/figures.hpp"
#include "results/report/plots.hpp"

namespace gsyn::report {
namespace {

constexpr Index most_batches = Index{1} << 48;

Curve curve_of(CsvReader& table, const char* name, const std::string& figure, const Bins& bins,
               const Timeline& timeline) {
  Series series(bins);
  const std::size_t batch = table.column("batch");
  const std::size_t column = table.column(figure);
  for (table.rewind(); table.next();)
    series.add(std::clamp<Index>(table.whole(batch, most_batches) - 1, 0, bins.end - 1), table.number(column));
  return series.curve(name, timeline).without_band();
}

}  // namespace

void draw_learning_curves(const Desk& desk, const std::string& file) {
  CsvReader training(desk.run.file(file));
  Index batches = 0;
  while (training.next()) batches = std::max(batches, training.whole(training.column("batch"), most_batches));
  if (batches == 0) return desk.page.leave_out(file, nothing_recorded);
  std::optional<CsvReader> validation;
  if (const auto listed = desk.run.files.find("validation.csv"); listed != desk.run.files.end() && listed->second)
    validation.emplace(desk.run.file(listed->first));
  const Bins bins = Bins::over(batches);
  const Timeline timeline{"batch", "batch"};
  for (const auto& [figure, title] : {std::pair("loss", "Loss"), {"accuracy", "Accuracy"}}) {
    if (!training.find(figure)) continue;
    LinePlot plot{{curve_of(training, "training", figure, bins, timeline)}, timeline.label, figure};
    if (validation) plot.curves.push_back(curve_of(*validation, "validation", figure, bins, timeline));
    desk.page.add(Figure{
        Topic::training, title, file, draw(plot),
        bins.width > 1 ? "A point of the training is the mean of " + std::to_string(bins.width) + " batches." : ""});
  }
}

}  // namespace gsyn::report
