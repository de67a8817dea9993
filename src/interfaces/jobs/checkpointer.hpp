#pragma once

#include <chrono>

#include "interfaces/jobs/job_folder.hpp"
#include "runtime/checkpoint/fingerprints.hpp"
#include "runtime/checkpoint/series.hpp"

namespace gsyn {

enum class Resume {
  no,
  yes,
  if_same_model,  ///< and otherwise from the start
};

/// Plans a run. One that resumes keeps the phases that its checkpoint has.
std::unique_ptr<Job> plan_job(const Value& params, const ModelOptions& options, const std::filesystem::path& output,
                              Resume resume, Group& ranks);

/// Saves and resumes one run. Every rank makes every call, and only the root has a folder.
class Checkpointer {
 public:
  /// Finds the checkpoint to go on from, or else the job's start weights, and refuses what would lose work. It changes
  /// no file. A `quiet` one does not warn that there is no checkpoint.
  Checkpointer(Job& job, JobFolder* folder, Resume resume, Checksums& checksums, bool quiet);

  /// On the root: whether the run goes on from a checkpoint, and which one it stands on.
  bool resumes() const { return source_.has_value(); }
  const std::optional<std::filesystem::path>& latest() const { return found_.good; }
  /// The folder of the model's latest export, if this run has made one.
  const std::filesystem::path& exported() const { return exported_; }
  /// What the host keeps beside the device's state after so many steps. It goes before `start`.
  void also_keep(std::function<std::vector<StateArray>(Index steps)> arrays) { host_state_ = std::move(arrays); }
  /// For a host, which may write the weights that no step changes. These are saved for them, and restored.
  void keep_fixed(std::vector<StateArray> arrays) { hosts_fixed_arrays_ = std::move(arrays); }
  /// The folder must be claimed, and the runner's probes open. Returns the steps that were done before.
  Index start(Runner& runner);
  /// Call it while the run goes on. It has the checksums of large data taken ahead of the first checkpoint.
  void prepare();
  /// Whether the wall-clock interval has passed.
  bool is_overdue() const;
  /// A write that fails is kept as `failure`.
  void save(Runner& runner, RunResult so_far);
  /// After the last step: saves if any rank `needs` it, or an earlier checkpoint would pass for the run's last state.
  void save_last(Runner& runner, const RunResult& result, bool needs);
  const std::exception_ptr& failure() const { return failure_; }

 private:
  std::vector<StateArray> state_of(Runner& runner, Index steps) const;
  std::string choose(Resume resume, bool quiet);
  std::optional<std::string> objection_to(const Hdf5File& file);
  void go_back_to(Index step);
  void refuse_to_lose_work() const;
  void describe(Hdf5File& file, Runner& runner, RunResult& so_far) const;
  std::exception_ptr write(Runner& runner, RunResult& so_far, bool with_probes);
  void write_export(Runner& runner, Index steps);

  Job& job_;
  JobFolder* folder_;
  CheckpointSeries series_;
  std::string identity_;
  std::optional<Fingerprints> fingerprints_;
  CheckpointSeries::Search found_;
  std::vector<std::filesystem::path> superseded_;  ///< newer than the one that the run went on from
  std::optional<Hdf5File> source_;
  std::vector<StateArray> fixed_arrays_;
  std::optional<std::vector<StateArray>> hosts_fixed_arrays_;
  std::function<std::vector<StateArray>(Index)> host_state_;
  Index bytes_ = 0;  ///< of its arrays
  Index saved_steps_ = 0;
  std::optional<Index> resumed_steps_;
  Index exported_steps_ = 0;  ///< or those that the run went on from
  bool owes_export_ = false;
  std::filesystem::path exported_;
  std::exception_ptr failure_;
  bool is_prepared_ = false;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  std::chrono::steady_clock::time_point last_saved_ = started_;
};

}  // namespace gsyn
