#pragma once

#include <exception>
#include <vector>

#include "model/model.hpp"
#include "results/output/folder_lock.hpp"
#include "results/output/run_record.hpp"

namespace gsyn {

/// The folder of one run. Its run.json lists the files that gsyn wrote there, with the size and time of each, and
/// only such a file is ever replaced.
class OutputFolder {
 public:
  static constexpr int format_version = 1;

  /// Creates and locks the folder, and checks that `files` may be written. It changes no file.
  /// `inputs` are the files that the run reads. A run that `resumes` knows files by their size alone, since a copy of a
  /// folder has new times.
  OutputFolder(std::filesystem::path path, std::vector<PlannedFile> files,
               const std::vector<std::filesystem::path>& inputs, bool resumes = false);

  const std::filesystem::path& path() const { return path_; }
  const std::vector<PlannedFile>& planned() const { return planned_; }
  /// Before `claim`: the files of earlier runs.
  const ListedFiles& listed() const { return owned_; }
  /// Whether checkpoints here may hold unfinished work: no run is on record, or it asked for them and could go on.
  bool awaits_resume() const { return awaits_resume_; }
  /// Checks that the planned files will fit, once the earlier ones have gone for which `is_freed` holds.
  void check_space(const std::function<bool(const std::string& name)>& is_freed) const;
  /// Before `claim`: a planned file stays. `create` will cut it to this length, and then do the writes that it missed.
  void go_on_with(const std::string& name, Index bytes, std::string backlog = {});
  /// Removes an earlier run's copies of the planned files, and writes run.json to claim their names. A file that was
  /// never sealed may have been changed unseen, so it is renamed instead. Returns those new names.
  std::vector<std::filesystem::path> claim(const nlohmann::ordered_json& record);
  OutputFile create(const std::string& name) const;
  /// For a probe. What cannot be written goes to the file's backlog, so that the run can stop in order.
  OutputFile create_with_backlog(const std::string& name);
  /// By name, for each file that has been created with one.
  const std::map<std::string, std::shared_ptr<Backlog>>& backlogs() const { return backlogs_; }
  /// The error of a file that has a backlog, if any.
  std::exception_ptr write_failure() const;
  /// Throws if another run has taken the folder over.
  void require_held() const;
  /// Notes that a planned file is complete, so that a later change to it will be known as someone else's.
  void seal(const std::string& name);
  void seal_all();
  /// Replaces run.json in one step, and removes the page that `gsyn report` made of the old one.
  void update_record(const nlohmann::ordered_json& record);

 private:
  struct Continued {
    Index bytes = 0;
    std::string backlog;
  };

  void read_earlier_record();
  void check_replaceable(const std::string& name, const std::vector<std::filesystem::path>& inputs, bool resumes) const;
  [[noreturn]] void refuse(const std::string& name, const std::string& reason) const;

  std::filesystem::path path_;
  std::vector<PlannedFile> planned_;
  FolderLock lock_;
  std::optional<Seal> record_seal_;  ///< as this run found or left run.json
  ListedFiles owned_;
  std::map<std::string, Continued> continued_;
  std::map<std::string, std::shared_ptr<Backlog>> backlogs_;
  bool awaits_resume_ = true;
};

/// output/ and the model file's stem, with a number added where that holds the results of another file.
std::filesystem::path default_output_folder(const std::filesystem::path& model);

}  // namespace gsyn
