// The lines of text that PetaVision's probes write, for the scripts that read them.

#include <fmt/format.h>

#include <charconv>

#include "compute/ops/measure.hpp"
#include "core/text.hpp"
#include "frontends/petavision/types/types.hpp"
#include "model/schedule_keys.hpp"
#include "types/probes/watch_keys.hpp"

namespace gsyn {
namespace {

enum class LogStyle { stats, stats_in_hertz, norm, energy, quotient, time_scale, named_time_scale };

// As printf's %W.Pf. A model may write millions of lines a second, and fmt takes several times as long.
void add_fixed(std::string& line, double value, Index width, int precision) {
  std::array<char, std::numeric_limits<double>::max_exponent10 + 16> digits;
  const char* end = std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed, precision).ptr;
  line.append(std::max<Index>(width - (end - digits.data()), 0), ' ').append(digits.cbegin(), end);
}

struct LogFormat {
  LogStyle style = LogStyle::stats;
  std::string message;
  Index neurons = 1;
  double dt = 1;

  std::string header() const {
    if (style == LogStyle::energy) return "time,index,energy\n";
    return style == LogStyle::quotient ? "Probe_name,time,index," + message + "\n" : "";
  }

  std::string stats(double time, Index element, const float* figures) const {
    const double mean = figures[Measure::mean];
    const bool in_hertz = style == LogStyle::stats_in_hertz;
    return fmt::format(
        "{}{}t=={:6.1f} b=={} N=={} Total=={:f} Min=={:f} Avg=={:f}{} Max=={:f} sigma=={:f} nnz=={:.0f}\n", message,
        message.empty() ? "" : ":", time, element, neurons, mean * static_cast<double>(neurons),
        figures[Measure::minimum], in_hertz ? 1000 * mean : mean, in_hertz ? " Hz (/dt ms)" : "",
        figures[Measure::maximum], figures[Measure::deviation], figures[Measure::l0]);
  }

  // What comes before the batch element's number, and what between that and the first value.
  std::pair<std::string, std::string> frame_texts(double time) const {
    if (style == LogStyle::norm) return {fmt::format("{:6.3f}, ", time), fmt::format(", {:8}, ", neurons)};
    if (style == LogStyle::energy) return {fmt::format("{:10f}, ", time), ", "};
    if (style == LogStyle::quotient) return {fmt::format("\"{}\",{:g},", message, time), ","};
    if (style == LogStyle::time_scale) return {fmt::format("{:f}, ", time), ", "};
    return {fmt::format("sim_time = {:f}\n\tbatch = ", time), ", timeScale = "};
  }

  // `values` has the batch for each watch.
  void add_values(std::string& line, Index element, const std::vector<std::vector<float>>& values) const {
    const double value = values[0][element];
    if (style == LogStyle::norm) return add_fixed(line, value, 0, 6);
    if (style == LogStyle::energy) return add_fixed(line, value, 10, 9);
    if (style == LogStyle::quotient) return void(line += fmt::format("{:g}", value));
    const bool has_names = style == LogStyle::named_time_scale;
    add_fixed(line, value, 10, 8);
    add_fixed(line += has_names ? ", timeScaleTrue = " : ", ", values[2][element], 10, 8);
    add_fixed(line += has_names ? ", timeScaleMax = " : ", ", values[1][element], 10, 8);
  }
};

class LogSink final : public Sink {
 public:
  LogSink(const CreateFile& create, const std::vector<PlannedFile>& files, LogFormat format, std::size_t watches)
      : format_(std::move(format)), values_(watches), first_name_(files.front().name) {
    for (const PlannedFile& planned : files) {
      OutputFile& file = files_.emplace_back(create(planned.name));
      if (file.kept_bytes() == 0) file.append(format_.header());
    }
  }

  void consume(const Frame& frame) override {
    const double time = static_cast<double>(frame.step) * format_.dt;
    if (!frame.figures.empty()) {
      for (Index element = 0; element < frame.elements; ++element)
        files_[element].append(format_.stats(time, element, &frame.figures[0][element * Measure::figure_count]));
      return;
    }
    for (std::vector<float>& batch : values_) {
      batch.clear();
      frame.read([&batch](Index /*first*/, std::span<const float> more) {
        batch.insert(batch.end(), more.begin(), more.end());
      });
    }
    const auto [before, between] = format_.frame_texts(time);
    std::string line;
    for (Index element = 0; element < frame.elements; ++element) {
      line.assign(before).append(std::to_string(element)).append(between);
      format_.add_values(line, element, values_);
      files_[element].append(line += '\n');
    }
  }
  void flush() override { std::ranges::for_each(files_, &OutputFile::flush); }
  ProbeResult finish() override {
    std::ranges::for_each(files_, &OutputFile::close);
    return {first_name_ + (files_.size() > 1 ? fmt::format(" and {} more", files_.size() - 1) : "")};
  }

 private:
  LogFormat format_;
  std::vector<std::vector<float>> values_;
  std::string first_name_;
  std::vector<OutputFile> files_;
};

std::vector<PlannedFile> log_files(const Params& params, const Probe& probe, Index batch) {
  constexpr Index most_files = 1 << 16;
  const std::filesystem::path name = params.has("file") ? params.text("file") : probe.name + ".txt";
  const auto is_control = [](unsigned char letter) { return letter < ' '; };
  if (name != name.filename() || std::ranges::any_of(name.native(), is_control))
    params.reject("file", params.value("file"));
  if (batch > most_files)
    params.fail("file", fmt::format("it writes a file for each batch element, and at most {}", most_files));
  std::vector<PlannedFile> files;
  files.reserve(batch);
  for (Index element = 0; element < batch; ++element)
    files.push_back({fmt::format("{}_batchElement_{}{}", name.stem().string(), element, name.extension().string())});
  return files;
}

Observation build_log(Params& params, const Probe& probe, const Model& model) {
  const auto style = static_cast<LogStyle>(params.lookup("style", "choice", Names(params.find_key("style")->choices)));
  const Watch watch = read_watch(params, model).watch;
  const Layer& layer = model.layers[watch.part];
  Observation observation{{watch}, read_line_schedule(params, model)};
  if (style == LogStyle::stats || style == LogStyle::stats_in_hertz) {
    observation.watches[0].reduction = {Measure{.floor = params.has("level") ? params.single("level") : 0},
                                        Measure::figures_of(model.simulation.batch)};
  } else if (layer.shape.neurons() != 1) {
    params.fail("layer",
                quote(layer.name) + " has shape " + layer.shape.text() + ", expected one neuron for this style");
  }
  if (style == LogStyle::time_scale || style == LogStyle::named_time_scale) {
    if (layer.type != "time_scale") params.fail("layer", "this style needs a layer of type time_scale");
    observation.watches.clear();
    for (std::size_t i = 0; i < layer.dynamics.states.size(); ++i)
      observation.watches.emplace_back(watch).variable = {Variable::Kind::state, i};
  }
  const LogFormat format{style, params.has("message") ? params.text("message") : "",
                         params.has("neurons") ? params.integer("neurons") : layer.shape.neurons(),
                         model.simulation.dt};
  observation.files = log_files(params, probe, model.simulation.batch);
  observation.is_slow_to_write = true;
  observation.open = [format, files = observation.files,
                      watches = observation.watches.size()](const CreateFile& create) {
    return std::make_unique<LogSink>(create, files, format, watches);
  };
  return observation;
}

}  // namespace

ProbeSchedule read_line_schedule(const Params& params, const Model& model) {
  ProbeSchedule schedule = ProbeSchedule::of(read_schedule(params));
  schedule.at_initial_step = params.has("step_zero") && params.boolean("step_zero");
  if (schedule.at_initial_step && !model.simulation.has_initial_step)
    params.fail("step_zero", "this key is only for a simulation with step_zero");
  return schedule;
}

void add_log_probe(Registry& registry) {
  registry.probes.add(
      {"log", "Writes lines of text in the formats of PetaVision's probes, to one file for each batch element.",
       Keys{
           watched_layer_key(), variable_key(),
           Key::choice("style",
                       "The format of the lines. `stats` and `stats_in_hertz` summarise a layer as a StatsProbe does. "
                       "`norm`, `energy` and `quotient` print the value of a layer of one neuron. `time_scale` and "
                       "`named_time_scale` print the states of a `time_scale` layer.",
                       {"stats", "stats_in_hertz", "norm", "energy", "quotient", "time_scale", "named_time_scale"}),
           Key::text("file",
                     "The name from which the files are named: `x.txt` gives `x_batchElement_0.txt`, "
                     "`x_batchElement_1.txt` and so on.",
                     "a file's name, without a folder")
               .optional("NAME.txt"),
           Key::text("message",
                     "The text at the start of each line, for the styles `stats`, `stats_in_hertz` and `quotient`.",
                     "a text")
               .optional("none"),
           Key::number("level",
                       "For the styles `stats` and `stats_in_hertz`: the field nnz counts the neurons whose absolute "
                       "value exceeds this level.")
               .optional("0"),
           Key::integer("neurons", "For `style: norm`: the number of neurons that each line states.", 1,
                        std::numeric_limits<Index>::max())
               .optional("the number of neurons in `layer`"),
           Key::boolean("step_zero", "Also writes a line for step 0, with `simulation.step_zero`.").optional("false")} +
           schedule_keys("With a value of N, a line is written on one step in N, which `at` chooses."),
       build_log});
}

}  // namespace gsyn
