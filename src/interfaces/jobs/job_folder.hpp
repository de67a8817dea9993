#pragma once

#include "interfaces/jobs/job.hpp"
#include "results/output/output_folder.hpp"
#include "results/output/space_reserve.hpp"
#include "runtime/engine/runner.hpp"

namespace gsyn {

/// What a job does with its output folder, in the order of these methods. Only the root has one.
class JobFolder {
 public:
  /// Takes the lock, and changes no file.
  JobFolder(const Job& job, const std::filesystem::path& path, bool may_resume = false);

  OutputFolder& files() { return files_; }
  bool has_earlier_run() const;
  bool is_claimed() const { return is_claimed_; }
  /// Refuses a run that would move its own start weights away, or would not fit. Without `resumes`, it starts anew.
  void check(bool resumes) const;
  /// Sets an earlier run's weights and checkpoints aside, and writes the params.
  void claim(bool resumes);
  CreateFile probe_files() { return std::bind_front(&OutputFolder::create_with_backlog, &files_); }
  /// Holds disk space for the learned weights and a checkpoint of this size, until either is written.
  void reserve_space(Index checkpoint_bytes);
  void release_space() { reserve_ = {}; }
  /// For a run that has saved all its learned weights. Only a `finished` one replaces the work of other runs.
  void remove_replaced_runs(const RunResult& result, bool finished);
  /// For either, the probes' files must be closed. They warn if the run before is still set aside.
  void record_end(const nlohmann::ordered_json& record);
  void record_failure(const std::exception& failure);

 private:
  const Job& job_;
  OutputFolder files_;
  SpaceReserve reserve_;
  bool is_claimed_ = false;
  bool resumes_ = false;
  std::optional<std::filesystem::path> set_aside_;
};

/// As .npy.
void save_array(const HeldArray& array, OutputFile file);

}  // namespace gsyn
