#include "types/training/learning_curve.hpp"

#include <bit>

#include "files/formats/csv_writer.hpp"

namespace gsyn {
namespace {

constexpr const char* file_name = "training.csv";

class LearningCurve final : public Sink {
 public:
  LearningCurve(const CreateFile& create, const Training& training)
      : schedule_(training.loss.schedule),
        optimiser_(training.optimiser),
        has_labels_(training.label_layer),
        figures_(training.figures) {
    std::vector<std::string> columns{"batch", "epoch", "rate", "loss"};
    if (has_labels_) columns.emplace_back("accuracy");
    if (create) writer_.emplace(create(file_name), columns);
  }

  void consume(const Frame& frame) override {
    EpochFigures own{.samples = frame.elements};
    frame.read([&](Index first, std::span<const float> values) {
      for (Index i = first; i < std::min(first + std::ssize(values), frame.elements * Loss::figure_count); ++i)
        (i % Loss::figure_count == Loss::is_correct ? own.correct : own.loss) += values[i - first];
    });
    const Index batch = frame.step / schedule_.hold - 1;
    if (batch % schedule_.rounds() == 0) sums_ = {};
    const EpochFigures earlier{std::bit_cast<double>(sums_[0]), std::bit_cast<double>(sums_[1]), sums_[2]};
    *figures_ = {earlier.loss + own.loss, earlier.correct + own.correct, earlier.samples + own.samples};
    sums_ = {std::bit_cast<Index>(figures_->loss), std::bit_cast<Index>(figures_->correct), figures_->samples};
    if (!writer_) return;
    const auto samples = static_cast<double>(own.samples);
    writer_->add(batch + 1);
    writer_->add(batch / schedule_.rounds() + 1);
    writer_->add(static_cast<float>(optimiser_.rate_at(batch)));
    writer_->add(static_cast<float>(own.loss / samples));
    if (has_labels_) writer_->add(static_cast<float>(own.correct / samples));
    writer_->end_row();
  }

  void flush() override {
    if (writer_) writer_->flush();
  }
  std::vector<Index*> counts() override { return {&sums_.at(0), &sums_.at(1), &sums_.at(2)}; }

  ProbeResult finish() override {
    if (writer_) writer_->close();
    ProbeResult result{file_name};
    if (sums_[2] == 0) return result;
    const auto mean = [this](int sum) { return std::bit_cast<double>(sums_[sum]) / static_cast<double>(sums_[2]); };
    result.figures.emplace_back("loss", mean(0));
    if (has_labels_) result.figures.emplace_back("training_accuracy", mean(1));
    return result;
  }

 private:
  SampleSchedule schedule_;
  Optimiser optimiser_;
  bool has_labels_;
  std::shared_ptr<EpochFigures> figures_;
  std::optional<CsvWriter> writer_;
  std::array<Index, 3> sums_{};  // the bits of the figures, as a checkpoint keeps them
};

}  // namespace

Probe learning_curve_of(const Model& model) {
  constexpr double usual_row_bytes = 40;
  const Training& training = *model.training;
  const Layer& layer = model.layers[training.figure_layer];
  const SampleSchedule& schedule = training.loss.schedule;
  const Index batches = model.simulation.steps / schedule.hold;
  return {{"training/curve", "training", layer.location},
          {{{training.figure_layer, {}, {}, model.extent_of(training.figure_layer)}},
           {schedule.hold, SampleStream{schedule, schedule.samples}},
           {{file_name, usual_row_bytes * static_cast<double>(batches)}},
           [training](const CreateFile& create) { return std::make_unique<LearningCurve>(create, training); }}};
}

}  // namespace gsyn
