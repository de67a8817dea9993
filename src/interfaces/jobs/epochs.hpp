#pragma once

#include <nlohmann/json_fwd.hpp>

#include "interfaces/jobs/job.hpp"
#include "interfaces/jobs/trained_model.hpp"
#include "runtime/engine/runner.hpp"

namespace gsyn {

/// Throws what a training would on loading its validation, if it has one.
void check_validation(const Job& job);

/// What the host does for a training: it validates after each epoch, keeps the best weights, and saves the model. Every
/// rank makes every call, and the root has the figures.
class Epochs {
 public:
  /// Plans the validation, and takes its memory.
  Epochs(const Job& job, Runner& runner);

  /// What a checkpoint keeps of it after so many steps.
  std::vector<StateArray> state(Index steps);
  /// Has the runner pause after each epoch. Each gets a line of text.
  void follow(std::function<void(const std::string& line)> show = {});
  /// Such as "epoch 2, loss 0.3121, accuracy 88.70%, "
  std::string progress_text(Index steps) const;
  /// That of a validation's input, which ends the training.
  const std::exception_ptr& failure() const { return failure_; }

  /// Returns the error of a file that could not be written. Only the root has a folder.
  std::exception_ptr save(OutputFolder* folder) const;
  void describe(nlohmann::ordered_json& record) const;
  /// The figures of each epoch that has ended since the run started or resumed.
  nlohmann::ordered_json history() const;
  /// After the last checkpoint: puts the values that `save` writes onto the device.
  void restore_best() const;
  std::string ending_text(const std::filesystem::path& folder) const;

 private:
  struct Score {
    float loss = 0;
    float accuracy = 0;
  };

  TrainedValues present_values() const;
  std::string text_of(const Score& score) const;
  /// Returns its line.
  std::string end_epoch(Index epoch);
  Score validate(const TrainedValues& values);
  /// Counted from 0: the first with the highest accuracy, and among those the least loss.
  std::optional<std::size_t> best_epoch() const;

  const Job& job_;
  const Training& training_;
  Runner& runner_;
  std::optional<Job> validation_;
  std::optional<Runner> validator_;
  std::vector<Score> scores_;              ///< of each epoch's validation
  std::map<Index, Score> trained_scores_;  ///< by epoch
  TrainedValues best_;
  std::exception_ptr failure_;
};

}  // namespace gsyn
