// Rates, rasters, traces and pictures of a layer's recorded array.

#include <fmt/core.h>

#include "results/report/figures.hpp"
#include "results/report/html.hpp"
#include "results/report/plots.hpp"
#include "results/report/recording.hpp"

namespace gsyn::report {
namespace {

// Of a larger file, only one frame in so many is read.
constexpr Index most_scanned = Index{1} << 28;

class RecordingFigures {
 public:
  RecordingFigures(const Desk& desk, const RunProbe& probe, const std::string& file)
      : desk_(desk),
        probe_(probe),
        file_(file),
        data_(desk.run, probe, file),
        watched_(watched_text(desk.run, probe)),
        variable_(probe.text("variable").empty() ? "activity" : probe.text("variable")),
        whose_(data_.batch > 1 ? ", in the first batch element. " : ". "),
        bins_(Bins::over(data_.frames)),
        skip_(std::clamp<Index>(ceil_div(data_.values.size(), most_scanned), 1, std::max<Index>(data_.frames, 1))) {}

  void draw_all() {
    if (data_.frames == 0) return desk_.page.leave_out(file_, nothing_recorded);
    if (variable_ != "activity") return draw_state();
    if (probe_.type == "rates" || data_.layer.spiking) return draw_spikes();
    draw_activity();
  }

 private:
  void see_values(Summary all) const {
    if (data_.is_padded) all.not_finite = 0;
    desk_.findings.see_values(probe_, all);
  }

  // Calls visit(frame, summary of its values), and notes the neurons that were ever active.
  template <class Visit>
  void scan(const Visit& visit) {
    const Index neurons = data_.region.neurons;
    active_.assign(skip_ == 1 && neurons <= most_scanned ? neurons : 0, false);
    Summary all;
    for (Index frame = (data_.frames - 1) % skip_; frame < data_.frames; frame += skip_) {
      Summary summary;
      Index neuron = 0;
      for (Index at = data_.start(frame); at < data_.start(frame + 1);) {
        std::span<const float> piece = data_.values.from(at);
        piece = piece.first(std::min(std::ssize(piece), data_.start(frame + 1) - at));
        for (const float value : piece) {
          summary.add(value);
          if (std::abs(value) > 0 && !active_.empty()) active_[neuron] = true;
          neuron = neuron + 1 < neurons ? neuron + 1 : 0;
        }
        at += std::ssize(piece);
      }
      visit(frame, summary);
      all.add(summary);
    }
    see_values(all);
  }

  std::string skip_text() const {
    return skip_ > 1
               ? fmt::format("The file is large, so one {} in {} was read. ", data_.timeline.noun, count_text(skip_))
               : "";
  }

  Raster raster_over(const Bins& bins, double scale) {
    Raster raster(bins, data_.region.neurons, data_.region.shape.back());
    std::vector<std::pair<Index, Index>> places;
    places.reserve(raster.rows);
    for (Index row = 0; row < raster.rows; ++row) places.emplace_back(data_.offset(row * raster.stride), row);
    std::ranges::sort(places);
    for (Index bin = 0; bin < bins.size(); ++bin) {
      const Index count = bins.frames_in(bin);
      const double weight = scale * static_cast<double>(count) / static_cast<double>(ceil_div(count, skip_));
      for (Index frame = bins.start(bin); frame < bins.start(bin) + count; frame += skip_) {
        for (const auto& [offset, row] : places)
          raster.at(row, bin) += weight * data_.values.at(data_.start(frame) + offset);
      }
    }
    return raster;
  }

  void add_raster(Topic topic, const std::string& title, const Bins& bins, double scale, const std::string& key) {
    const std::string part = bins.begin > 0 ? ": the last " + count_text(bins.size(), data_.timeline.noun) : "";
    desk_.page.add(raster_figure(topic, title + part, file_, raster_over(bins, scale), data_.timeline, key,
                                 whose_ + (bins.width > 1 ? skip_text() : "")));
  }

  void draw_spikes() {
    const bool are_rates = probe_.type == "rates";
    const double scale = are_rates ? 1 : 1 / desk_.run.dt;
    Series rate(bins_);
    double sum = 0;
    scan([&](Index frame, const Summary& values) {
      rate.add(frame, values.mean() * scale);
      sum += values.sum;
    });
    const std::optional<Index> period = period_of(probe_);
    const bool sees_all = are_rates || (probe_.type == "record" && period == 1);
    std::string caption = binning_text(bins_, data_.timeline) + skip_text();
    if (!sees_all) caption += "Only the recorded steps count. ";
    if (sees_all && !active_.empty()) {
      const Index quiet = std::count(active_.begin(), active_.end(), false);
      // A rate stands for the steps of its frame, which for a sample are about its share of the run.
      const double steps = period ? static_cast<double>(*period)
                                  : static_cast<double>(desk_.run.steps.value_or(0)) *
                                        static_cast<double>(desk_.run.batch) / static_cast<double>(data_.frames);
      desk_.findings.see_quiet_neurons(data_.layer, quiet, data_.region.neurons,
                                       are_rates ? sum * steps * desk_.run.dt : sum);
      caption += quiet == 0 ? "Every neuron was active at some time."
                            : fmt::format("Never active: {} of {}.", count_text(quiet),
                                          count_text(data_.region.neurons, "neuron"));
    }
    draw_rate(desk_, probe_, file_, rate.curve("rate", data_.timeline), data_.timeline, caption);
    if (are_rates) return add_raster(Topic::rates, "Rate of each neuron in " + watched_, bins_, 1, "rate");
    add_raster(Topic::spikes, "Spikes of " + watched_, bins_, scale, bins_.width > 1 ? "rate" : "");
    if (bins_.width > 1) add_raster(Topic::spikes, "Spikes of " + watched_, Bins::last(data_.frames), 1, "");
  }

  std::optional<double> threshold() const { return variable_ == "v" ? data_.layer.number("threshold") : std::nullopt; }

  void add_range(Topic topic, const std::string& title) {
    Series series(bins_);
    scan([&](Index frame, const Summary& values) { series.add(frame, values); });
    const Curve curve = series.curve("mean", data_.timeline);
    desk_.page.add(
        Figure{topic, title, file_, draw(LinePlot{{curve}, data_.timeline.label, variable_, false, threshold()}),
               fmt::format("The mean of {}{}, within a band from the least to the most. {}{}",
                           count_text(data_.region.neurons, "neuron"), data_.batch > 1 ? " over the batch" : "",
                           binning_text(bins_, data_.timeline), skip_text())});
  }

  void add_traces(Topic topic, const std::string& title) {
    constexpr Index most_traces = 4;
    const Bins bins = Bins::last(data_.frames);
    const Index count = std::min(most_traces, data_.region.neurons);
    const Index stride = Raster::stride_for(data_.region.neurons, data_.region.shape.back(), count);
    LinePlot plot{{}, data_.timeline.label, variable_, false, threshold()};
    for (Index neuron = 0; neuron < data_.region.neurons; neuron += stride) {
      Series trace(bins);
      for (Index frame = bins.begin; frame < bins.end; ++frame)
        trace.add(frame, data_.values.at(data_.start(frame) + data_.offset(neuron)));
      const auto& chosen = data_.region.chosen;
      const auto listed = std::ranges::find_if(chosen, [neuron](const auto& each) { return each.second == neuron; });
      const Index number = listed == chosen.end() ? neuron : listed->first;
      plot.curves.push_back(trace.curve("neuron " + count_text(number), data_.timeline));
    }
    const std::string part =
        bins.begin > 0 ? "the last " + count_text(bins.size(), data_.timeline.noun) : "single neurons";
    desk_.page.add(
        Figure{topic, title + ": " + part, file_, draw(plot),
               fmt::format("{} of {}{}", plot.curves.size(), count_text(data_.region.neurons, "neuron"), whose_)});
  }

  void draw_state() {
    const std::string title = (variable_ == "v" ? "Potential of " : variable_ + " of ") + watched_;
    add_range(Topic::potentials, title);
    if (data_.region.neurons * data_.batch > 1 || bins_.width > 1) add_traces(Topic::potentials, title);
  }

  void draw_activity() {
    const std::string title = "Activity of " + watched_;
    if (const std::optional<ImageLayout> layout = data_.image_layout()) {
      add_pictures(title, *layout);
      if (!data_.layer.is_input() && data_.frames > 1) add_range(Topic::activity, title + " over time");
      return;
    }
    // The mean of unrelated samples would show nothing.
    constexpr Index most_samples = 96;
    if (data_.region.neurons > 1)
      add_raster(Topic::activity, title,
                 data_.timeline.noun == "sample" ? Bins::last(data_.frames, most_samples) : bins_, 1, "activity");
    if (data_.timeline.noun != "sample" || data_.region.neurons == 1) {
      add_range(Topic::activity, title + " over time");
    } else {
      scan([](Index /*frame*/, const Summary& /*values*/) {});
    }
  }

  void add_pictures(const std::string& title, const ImageLayout& layout) {
    constexpr Index columns = 8;
    constexpr Index longest_side = 64;
    const bool is_plain = layout.channels == 1 || layout.is_colour();
    auto [starts, caption] = data_.last_images(is_plain ? 3 * columns : 1);
    const Index channels = is_plain ? 1 : std::min(layout.channels, 4 * columns);
    if (!is_plain) caption += fmt::format("A tile for each of {} of the {} features.", channels, layout.channels);
    std::vector<Tile> tiles;
    Summary all;
    for (const Index start : starts) {
      for (Index channel = 0; channel < channels; ++channel)
        all.add(tiles.emplace_back(read_tile(data_.values, start, layout, channel, longest_side)).summary());
    }
    see_values(all);
    Colours colours = all.count > 0 ? Colours::for_range(all.least, all.most) : Colours{};
    if (all.count > 0 && (layout.is_colour() || (is_plain && data_.layer.is_input())))
      colours = {Palette::grey, all.least, all.most};
    for (Tile& tile : tiles) tile.colours = colours;
    desk_.page.add(Figure{Topic::activity, title, file_,
                          draw(tiles, std::min(columns, std::ssize(tiles)), title) + colour_key(colours, "activity"),
                          caption});
  }

  const Desk& desk_;
  const RunProbe& probe_;
  const std::string& file_;
  Recording data_;
  std::string watched_;
  std::string variable_;
  std::string whose_;
  Bins bins_;
  Index skip_;
  std::vector<bool> active_;  // empty where the scan cannot tell
};

}  // namespace

void draw_recording(const Desk& desk, const RunProbe& probe, const std::string& file) {
  RecordingFigures(desk, probe, file).draw_all();
}

}  // namespace gsyn::report
