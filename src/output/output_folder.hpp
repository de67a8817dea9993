#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "formats/file.hpp"
#include "model/model.hpp"

namespace gsyn {

/// The folder of one run. Its run.json lists the files that gsyn wrote there, with the size and time of each, and
/// only such a file is ever replaced.
class OutputFolder {
 public:
  static constexpr int format_version = 1;

  /// Creates and locks the folder, and checks that `files` may be written and will fit. It changes no file.
  /// `inputs` are the files that the run reads. A run that `resumes` knows files by their size alone, since a copy of a
  /// folder has new times.
  OutputFolder(std::filesystem::path path, std::vector<PlannedFile> files,
               const std::vector<std::filesystem::path>& inputs, bool resumes = false);

  const std::filesystem::path& path() const { return path_; }
  /// Whether checkpoints here may hold unfinished work: no run is on record, or it asked for them and could go on.
  bool awaits_resume() const { return awaits_resume_; }
  /// Before `claim`: a planned file stays, and `create` will cut it to this length.
  void go_on_with(const std::string& name, Index bytes);
  /// Waits until a planned file is on the disk, and returns its length.
  Index sync(const std::string& name) const;
  /// Removes an earlier run's copies of the planned files, and writes run.json to claim their names. A file that was
  /// never sealed may have been changed unseen, so it is renamed instead. Returns those new names.
  std::vector<std::filesystem::path> claim(const nlohmann::ordered_json& report);
  OutputFile create(const std::string& name) const;
  /// Notes that a planned file is complete, so that a later change to it will be known as someone else's.
  void seal(const std::string& name);
  void seal_all();
  /// Replaces run.json in one step, and removes the page that `gsyn report` made of the old one.
  void write_report(const nlohmann::ordered_json& report) const;

 private:
  struct Stamp {
    std::uintmax_t bytes = 0;
    std::int64_t modified_ns = 0;

    bool operator==(const Stamp&) const = default;
  };

  std::optional<Stamp> stamp_of(const std::string& name) const;
  void lock();
  void read_earlier_report();
  void check_replaceable(const std::string& name, const std::vector<std::filesystem::path>& inputs, bool resumes) const;
  void check_space(bool resumes) const;
  [[noreturn]] void refuse(const std::string& name, const std::string& reason) const;

  std::filesystem::path path_;
  std::vector<PlannedFile> planned_;
  std::unique_ptr<std::FILE, FileCloser> lock_;
  /// Without a stamp while a file is being written, and after a run that was killed.
  std::map<std::string, std::optional<Stamp>> owned_;
  std::map<std::string, Index> continued_;
  bool awaits_resume_ = true;
};

/// The run.json of a folder, or an empty object where there is none that can be read.
nlohmann::ordered_json report_in(const std::filesystem::path& folder);

/// Whether a run holds the folder now, as far as the file system can tell.
bool is_in_use(const std::filesystem::path& folder);

/// output/ and the model file's stem, with a number added where that holds the results of another file.
std::filesystem::path default_output_folder(const std::filesystem::path& model);

}  // namespace gsyn
