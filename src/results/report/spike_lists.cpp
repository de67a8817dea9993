// The rate and the rasters of a spikes probe.

#include <fmt/core.h>

#include "core/text.hpp"
#include "files/formats/npy_reader.hpp"
#include "results/report/csv_reader.hpp"
#include "results/report/figures.hpp"
#include "results/report/html.hpp"

namespace gsyn::report {
namespace {

// A flag for each of more neurons would take too much memory.
constexpr Index most_flagged = Index{1} << 28;

class SpikeTally {
 public:
  SpikeTally(const Run& run, const RunProbe& probe, Index steps)
      : run_(run),
        probe_(probe),
        layer_(run.layer(probe.text("layer"))),
        region_(region_of(probe, layer_)),
        whole_(Bins::over(steps), region_.neurons, region_.shape.back()),
        close_(Bins::last(steps), region_.neurons, region_.shape.back()),
        counts_(whole_.bins.size()),
        fired_(region_.neurons <= most_flagged ? region_.neurons : 0) {}

  void add(Index step, Index element, Index neuron) {
    const Index place = place_in_region(neuron);
    if (step < 1 || step > whole_.bins.end || element >= run_.batch || place < 0) {
      throw InputError(
          fmt::format("spike {} has step {}, batch element {} and neuron {}, which the probe did not watch",
                      spikes_ + 1, step, element, neuron));
    }
    ++spikes_;
    const Index bin = whole_.bins.of(step - 1);
    ++counts_[bin];
    if (!fired_.empty()) fired_[place] = true;
    if (element > 0 || place % whole_.stride != 0) return;
    whole_.at(place / whole_.stride, bin) += 1 / run_.dt;
    if (step > close_.bins.begin) close_.at(place / close_.stride, close_.bins.of(step - 1)) = 1;
  }

  void draw(const Desk& desk, const std::string& file) const {
    const Bins& bins = whole_.bins;
    const Timeline timeline = Timeline::of_steps(run_.dt);
    if (bins.end == 0) return desk.page.leave_out(file, "it has no spikes");
    if (has_rates_probe()) {
      desk.findings.see_rate(probe_, layer_, rate(timeline), timeline);
    } else {
      draw_rate(desk, probe_, file, rate(timeline), timeline, binning_text(bins, timeline));
    }
    const std::string title = "Spikes of " + watched_text(run_, probe_);
    const std::string whose = run_.batch > 1 ? ", in the first batch element. " : ". ";
    Figure all = raster_figure(Topic::spikes, title, file, whole_, timeline, bins.width > 1 ? "rate" : "", whose);
    all.caption += "The file has " + count_text(spikes_, "spike");
    if (!fired_.empty()) {
      const Index quiet = std::count(fired_.begin(), fired_.end(), false);
      desk.findings.see_quiet_neurons(layer_, quiet, region_.neurons, static_cast<double>(spikes_));
      all.caption += " of " + count_text(region_.neurons - quiet, "neuron");
    }
    all.caption += ".";
    desk.page.add(std::move(all));
    if (bins.width > 1)
      desk.page.add(raster_figure(Topic::spikes, title + ": the last " + count_text(most_bins, "step"), file, close_,
                                  timeline, "", whose));
  }

 private:
  // Negative outside it.
  Index place_in_region(Index neuron) const {
    if (neuron >= layer_.neurons) return -1;
    if (!region_.chosen.empty()) return region_.chosen.contains(neuron) ? region_.chosen.at(neuron) : -1;
    if (region_.neurons == layer_.neurons) return neuron;
    Index place = 0;
    Index stride = 1;
    for (Index axis = std::ssize(layer_.shape) - 1; axis >= 0; --axis) {
      const Index at = neuron % layer_.shape[axis] - region_.origin[axis];
      if (at < 0 || at >= region_.shape[axis]) return -1;
      place += at * stride;
      stride *= region_.shape[axis];
      neuron /= layer_.shape[axis];
    }
    return place;
  }

  bool has_rates_probe() const {
    return std::ranges::any_of(run_.probes, [this](const RunProbe& other) {
      return other.type == "rates" && other.text("layer") == layer_.name;
    });
  }

  Curve rate(const Timeline& timeline) const {
    const Bins& bins = whole_.bins;
    const double watched = static_cast<double>(region_.neurons) * static_cast<double>(run_.batch);
    Curve curve;
    for (Index bin = 0; bin < bins.size(); ++bin) {
      const auto steps = static_cast<double>(bins.frames_in(bin));
      const double value = static_cast<double>(counts_[bin]) / (watched * steps * run_.dt);
      curve.points.push_back(
          {timeline.at(static_cast<double>(bins.start(bin)) + (steps - 1) / 2), value, value, value});
    }
    return curve;
  }

  const Run& run_;
  const RunProbe& probe_;
  const RunLayer& layer_;
  Region region_;
  Raster whole_;
  Raster close_;
  std::vector<Index> counts_;
  std::vector<bool> fired_;
  Index spikes_ = 0;
};

constexpr Index most_listed = Index{1} << 48;

SpikeTally tally_table(const Run& run, const RunProbe& probe, const std::string& file) {
  CsvReader table(run.file(file));
  const std::array columns{table.column("step"), table.column("batch"), table.column("neuron")};
  SpikeTally tally(run, probe, last_step(table, run.steps));
  while (table.next())
    tally.add(table.whole(columns[0], most_listed), table.whole(columns[1], most_listed),
              table.whole(columns[2], most_listed));
  return tally;
}

SpikeTally tally_array(const Run& run, const RunProbe& probe, const std::string& file) {
  NpyReader reader(run.file(file));
  if (reader.shape().size() != 2 || reader.shape()[1] != 3)
    throw InputError(fmt::format("it has shape {}, expected [spikes, 3]", format_list(reader.shape())));
  const auto whole = [](double value) {
    if (!(value >= 0 && value <= most_listed)) throw InputError(fmt::format("found {}, expected a count", value));
    return static_cast<Index>(value);
  };
  double last = 0;
  if (reader.rows() > 0) reader.read_values(3 * (reader.rows() - 1), 1, &last);
  SpikeTally tally(run, probe, run.steps.value_or(whole(last)));
  std::array<Index, 3> row{};
  reader.for_each_value<double>([&](Index i, double value) {
    row[i % 3] = whole(value);
    if (i % 3 == 2) tally.add(row[0], row[1], row[2]);
  });
  return tally;
}

}  // namespace

void draw_spike_list(const Desk& desk, const RunProbe& probe, const std::string& file) {
  (file.ends_with(".npy") ? tally_array : tally_table)(desk.run, probe, file).draw(desk, file);
}

}  // namespace gsyn::report
