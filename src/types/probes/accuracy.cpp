#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "model/schedule_keys.hpp"
#include "types/probes/answer_key.hpp"
#include "types/probes/probes.hpp"
#include "types/probes/table_sink.hpp"
#include "types/probes/watch_keys.hpp"

namespace gsyn {
namespace {

class Scorer final : public Sink {
 public:
  Scorer(const CreateFile& create, const std::string& file, double dt, const AnswerKey& key, Index classes)
      : label_of_(key.open()),
        class_names_(key.class_names),
        classes_(classes),
        table_(create, file, dt, true, columns(), [this](const Frame& frame, TableSink& /*table*/) { score(frame); }) {}

  void consume(const Frame& frame) override { table_.consume(frame); }
  void flush() override { table_.flush(); }
  std::vector<Index*> counts() override { return {&correct_, &samples_}; }

  ProbeResult finish() override {
    table_.finish();
    ProbeResult result{"no sample reached its last step", {{"correct", correct_}, {"samples", samples_}}};
    if (samples_ == 0) return result;
    const double share = static_cast<double>(correct_) / static_cast<double>(samples_);
    result.text = fmt::format("{:.2f}% ({} of {} correct)", 100 * share, correct_, samples_);
    result.figures.emplace_back("accuracy", share);
    return result;
  }

 private:
  std::vector<std::string> columns() const {
    if (class_names_.empty()) return {"label", "answer"};
    return {"label", "answer", "label_name", "answer_name"};
  }

  void score(const Frame& frame) {
    float best = 0;
    Index answer = 0;
    frame.read([&](Index first, std::span<const float> scores) {
      for (Index i = first; i < std::min(first + std::ssize(scores), frame.elements * classes_); ++i) {
        if (i % classes_ == 0 || scores[i - first] > best)
          std::tie(best, answer) = std::pair(scores[i - first], i % classes_);
        if (i % classes_ == classes_ - 1) add_answer(frame, i / classes_, answer);
      }
    });
  }

  void add_answer(const Frame& frame, Index element, Index answer) {
    const Index label = label_of_(frame.samples[element]);
    ++samples_;
    correct_ += answer == label ? 1 : 0;
    CsvWriter& row = table_.start_row(frame, element);
    row.add(label);
    row.add(answer);
    if (!class_names_.empty()) {
      for (const Index number : {label, answer})
        row.add_text(number < std::ssize(class_names_) ? class_names_[number] : "", false);
    }
    row.end_row();
  }

  AnswerKey::LabelOf label_of_;
  std::vector<std::string> class_names_;
  Index classes_;
  TableSink table_;
  Index correct_ = 0;
  Index samples_ = 0;
};

Observation build_accuracy(Params& params, const Probe& probe, const Model& model) {
  const Watched watched = read_watch(params, model);
  const Index classes = watched.region.neurons();
  const Layer& layer = model.layers[watched.watch.part];
  Observation observation{{watched.watch}, follow_samples(params, "type", layer, model)};
  const Layer& input = followed_input(params, "type", layer, model);
  if (layer.dynamics.fires() && observation.schedule.period > 1)
    params.warn(
        "layer",
        "it sees only the spikes of a sample's last step; to count them all, watch an integrator that they feed");
  const AnswerKey key = read_answer_key(params, input, classes);
  constexpr double usual_row_bytes = 24;
  const std::string file = probe.name + ".csv";
  const double rows = observation.schedule.elements_within(model.simulation.steps, model.simulation.batch);
  observation.files = {{file, rows * usual_row_bytes}};
  observation.open = [=, dt = model.simulation.dt](const CreateFile& create) {
    return std::make_unique<Scorer>(create, file, dt, key, classes);
  };
  return observation;
}

}  // namespace

void add_accuracy_probe(Registry& registry) {
  registry.probes.add(
      {"accuracy",
       "Scores a classifier. The answer for a sample is the neuron with the largest activity at the sample's last "
       "step, or the first such neuron in a tie. The run prints the share of right answers, and NAME.csv lists each "
       "label and answer.",
       {watched_layer_key(),
        Key::text(
            "labels",
            "The class of each sample, as an array [samples]. Class k stands for neuron k of `layer`, counted from 0.",
            "a .npy or IDX file")
            .optional("the input's own labels, from its class folders, file names or HDF5 file"),
        followed_input_key()},
       build_accuracy});
}

}  // namespace gsyn
