#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace gsyn::petavision {

/// A folder that may lie outside the output folder, and hold other files too. Its gsyn.json lists those that gsyn wrote
/// there, each with a checksum, and only such a file is ever replaced or removed.
class ListedFolder {
 public:
  /// `output` is the output folder of the run that looks at it.
  ListedFolder(std::filesystem::path path, const std::filesystem::path& output);

  /// Whether a run with the same output folder wrote it.
  bool is_own() const { return is_own_; }
  /// Whether the file is one of those, by whatever path.
  bool lists(const std::filesystem::path& file) const;
  /// Why these files may not be written, if they may not.
  std::optional<std::string> objection_to(const std::vector<std::string>& names) const;
  /// Removes the listed files, and lists these in their place. Throws if there is an objection.
  void claim(const std::vector<std::string>& names);
  /// Once they are all written.
  void seal();
  /// Whatever gsyn cannot vouch for stays, and then so does the folder. A read-only one stays whole.
  void remove();

 private:
  bool is_read_only() const;
  bool is_unchanged(const std::string& name) const;
  void remove_files();
  void write_list() const;

  std::filesystem::path path_;
  std::string output_;  // relative, so that both can be moved or copied together
  bool is_own_ = false;
  /// A file has no checksum while it is being written, and after a run that was killed.
  std::map<std::string, std::optional<unsigned long>> files_;
};

}  // namespace gsyn::petavision
