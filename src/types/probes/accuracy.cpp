#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "files/formats/npy_reader.hpp"
#include "model/schedule_keys.hpp"
#include "types/probes/probes.hpp"
#include "types/probes/table_sink.hpp"
#include "types/probes/watch_keys.hpp"

namespace gsyn {
namespace {

// Labels pass through float32, which holds every whole number up to here.
constexpr Index most_classes = Index{1} << 24;

/// The right answers.
struct AnswerKey {
  using LabelOf = std::function<Index(Index sample)>;

  std::function<LabelOf()> open;
  std::vector<std::string> class_names{};
};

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

void check_labels(const std::filesystem::path& path, Index classes) {
  NpyReader(path).for_each_value([&](Index sample, float label) {
    if (label >= 0 && label < static_cast<float>(classes) && label == std::floor(label)) return;
    throw InputError(fmt::format("{} has the label {} for sample {}, expected a whole number from 0 to {}",
                                 quote(path.string()), label, sample, classes - 1));
  });
}

void refuse_ambiguous(const Params& params, const AmbiguousOrder* order, std::string_view pairing, const Layer& input) {
  if (order == nullptr) return;
  params.fail("labels", fmt::format("{} of {} by position, but {}; give that layer order: numbers or order: bytes",
                                    pairing, quote(input.name), order->example));
}

AnswerKey key_from_file(Params& params, const Layer& input, Index classes) {
  const Source& source = *input.dynamics.source;
  const std::filesystem::path path = params.file("labels");
  const std::vector<Index> found = params.about("labels", [&] { return NpyReader(path).shape(); });
  const Index samples = source.stream.stored;
  if (source.is_fed())
    params.fail("labels", "they are for an input with a source, and the samples of a fed one have no numbers");
  if (found != std::vector{samples} && found != std::vector<Index>{samples, 1}) {
    params.fail("labels", fmt::format("{} has shape {}, expected [{}]: one class number for each sample",
                                      quote(path.string()), format_list(found), samples));
  }
  params.check_later("labels", [path, classes] { check_labels(path, classes); });
  refuse_ambiguous(params, source.ambiguous_order.get(), "they pair with the samples", input);
  // They are read at once, so that a later change to the file does no harm.
  return {[path, samples]() -> AnswerKey::LabelOf {
    const auto labels = std::make_shared<std::vector<float>>(samples);
    NpyReader(path).read_rows(0, samples, labels->data());
    return [labels](Index sample) { return static_cast<Index>((*labels)[sample]); };
  }};
}

AnswerKey key_from_input(const Params& params, const Layer& input, Index classes) {
  const std::shared_ptr<const Labels> labels = input.dynamics.source->labels;
  if (!labels) {
    params.fail("labels", fmt::format("this key is missing; expected a .npy file, since the input {} is no events "
                                      "layer with class folders",
                                      quote(input.name)));
  }
  refuse_ambiguous(params, labels->ambiguous_order ? &*labels->ambiguous_order : nullptr,
                   "neurons pair with the class folders", input);
  if (const Index highest = std::ranges::max(labels->of_sample); highest >= classes) {
    params.fail("layer", fmt::format("found {} neurons, which count from 0, and the input {} has the class {}{}",
                                     classes, quote(input.name), highest,
                                     labels->names.empty() ? "" : ", " + quote(labels->names[highest])));
  }
  return {[labels]() -> AnswerKey::LabelOf { return [labels](Index sample) { return labels->of_sample[sample]; }; },
          labels->names};
}

Observation build_accuracy(Params& params, const Probe& probe, const Model& model) {
  const Watched watched = read_watch(params, model);
  const Index classes = watched.region.neurons();
  if (classes > most_classes) {
    params.fail("layer", fmt::format("found {} neurons, expected at most {} classes", classes, most_classes));
  }
  const Layer& layer = model.layers[watched.watch.part];
  Observation observation{{watched.watch}, follow_samples(params, "type", layer, model)};
  const Layer& input = followed_input(params, "type", layer, model);
  if (layer.dynamics.fires() && observation.schedule.period > 1)
    params.warn(
        "layer",
        "it sees only the spikes of a sample's last step; to count them all, watch an integrator that they feed");
  const AnswerKey key =
      params.has("labels") ? key_from_file(params, input, classes) : key_from_input(params, input, classes);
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
       "Prints the share of samples whose largest activity at their last step is at the label, and lists each "
       "label and answer in NAME.csv. Of equal activities, the first counts.",
       {watched_layer_key(),
        Key::text("labels", "[samples], with neurons counted from 0.", "a .npy file")
            .optional("the input's class folders"),
        followed_input_key()},
       build_accuracy});
}

}  // namespace gsyn
