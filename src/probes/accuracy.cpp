#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "formats/npy_reader.hpp"
#include "model/rhythm_keys.hpp"
#include "probes/probes.hpp"
#include "probes/watch_keys.hpp"

namespace gsyn {
namespace {

// Labels pass through float32, which holds every whole number up to here.
constexpr Index most_classes = Index{1} << 24;

class Scorer final : public Sink {
 public:
  Scorer(const std::filesystem::path& labels, Index classes) : reader_(labels), classes_(classes) {}

  void consume(const Frame& frame) override {
    float best = 0;
    Index answer = 0;
    frame.read([&](Index first, std::span<const float> scores) {
      for (Index i = first; i < std::min(first + std::ssize(scores), frame.elements * classes_); ++i) {
        if (i % classes_ == 0 || scores[i - first] > best)
          std::tie(best, answer) = std::pair(scores[i - first], i % classes_);
        if (i % classes_ < classes_ - 1) continue;
        float label = 0;
        reader_.read_rows(frame.samples[i / classes_], 1, &label);
        correct_ += static_cast<float>(answer) == label ? 1 : 0;
      }
    });
    samples_ += frame.elements;
  }

  std::vector<Index*> counts() override { return {&correct_, &samples_}; }

  ProbeResult finish() override {
    ProbeResult result{"no sample reached its last step", {{"correct", correct_}, {"samples", samples_}}};
    if (samples_ == 0) return result;
    const double share = static_cast<double>(correct_) / static_cast<double>(samples_);
    result.text = fmt::format("{:.2f}% ({} of {} correct)", 100 * share, correct_, samples_);
    result.figures.emplace_back("accuracy", share);
    return result;
  }

 private:
  NpyReader reader_;
  Index classes_;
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

Observation build_accuracy(Params& params, const Probe& /*probe*/, const Model& model) {
  const Watched watched = read_watch(params, model);
  const Index classes = watched.region.neurons();
  if (classes > most_classes) {
    params.fail("layer", fmt::format("found {} neurons, expected at most {} classes", classes, most_classes));
  }
  Observation observation{{watched.watch}, follow_samples(params, "type", model.layers[watched.watch.part], model)};

  const std::filesystem::path path = params.file("labels");
  const std::vector<Index> found = params.about("labels", [&] { return NpyReader(path).shape(); });
  const Index samples = observation.rhythm.samples->stored;
  if (followed_input(params, "type", model.layers[watched.watch.part], model).dynamics.source->is_fed())
    params.fail("labels", "they are for an input with a source, and the samples of a fed one have no numbers");
  if (found != std::vector{samples} && found != std::vector<Index>{samples, 1}) {
    params.fail("labels", fmt::format("{} has shape {}, expected [{}]: one class number for each sample",
                                      quote(path.string()), format_list(found), samples));
  }
  params.check_later("labels", [path, classes] { check_labels(path, classes); });
  observation.open = [path, classes](const CreateFile& /*create*/) { return std::make_unique<Scorer>(path, classes); };
  return observation;
}

}  // namespace

void add_accuracy_probe(Registry& registry) {
  registry.probes.add(
      {"accuracy",
       "Prints the share of samples whose largest activity at their last step is at the label. Of equal "
       "activities, the first counts.",
       {watched_layer_key(), Key::text("labels", "[samples], with neurons counted from 0.", "a .npy file"),
        followed_input_key()},
       build_accuracy});
}

}  // namespace gsyn
