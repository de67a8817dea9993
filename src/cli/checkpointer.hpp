#pragma once

#include <chrono>

#include "checkpoint/series.hpp"
#include "engine/runner.hpp"
#include "jobs/job.hpp"
#include "output/output_folder.hpp"

namespace gsyn {

enum class Resume {
  no,
  yes,
  if_same_model,  ///< and otherwise from the start
};

/// Saves and resumes one run. Every rank makes every call, and only the root has a folder.
class Checkpointer {
 public:
  /// Finds the checkpoint to go on from, or else the job's start weights, and refuses what would lose work. It changes
  /// no file. A `quiet` one does not warn that there is no checkpoint.
  Checkpointer(Job& job, OutputFolder* folder, Resume resume, bool quiet);

  /// Takes away the checkpoints that will not match the output files any more.
  void clear_the_way();
  /// The runner's probes must be open. Returns the steps that were done before.
  Index start(Runner& runner);
  /// Whether the wall-clock interval has passed.
  bool is_overdue() const;
  void save(Runner& runner, RunResult so_far);
  /// On the root: the checkpoint that the run stands on, if any.
  const std::optional<std::filesystem::path>& latest() const { return found_.good; }

 private:
  std::string choose(Resume resume, bool quiet);
  void go_back_to(Index step);
  void refuse_to_lose_work() const;
  void refuse_to_lose_start_weights() const;
  void describe(Hdf5File& file, Runner& runner, RunResult& so_far) const;

  Job& job_;
  OutputFolder* folder_;
  CheckpointSeries series_;
  std::string identity_;
  CheckpointSeries::Search found_;
  std::optional<std::filesystem::path> superseded_;
  std::optional<Hdf5File> source_;
  std::vector<StateArray> fixed_arrays_;
  std::chrono::steady_clock::time_point last_saved_ = std::chrono::steady_clock::now();
};

}  // namespace gsyn
