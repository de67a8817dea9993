#pragma once

#include "files/formats/file.hpp"

namespace gsyn {

/// A file that is written under a hidden name, and replaces its namesake only once it is whole and on the disk.
class DraftFile {
 public:
  explicit DraftFile(std::filesystem::path path);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  /// A failure waits for `commit`, so that ranks which gather the file stay in step.
  void append(std::span<const std::byte> bytes);
  void append(std::string_view text) { append(std::as_bytes(std::span(text))); }
  void commit();

  /// The name that a draft stands for, and "" for any other file.
  static std::string target_of(const std::filesystem::path& file);
  /// Removes those that a killed process left.
  static void remove_all_in(const std::filesystem::path& folder);

 private:
  template <class Work>
  void attempt(const Work& work);

  std::filesystem::path path_;
  std::filesystem::path draft_;
  std::optional<OutputFile> file_;
  std::error_code failure_;
};

}  // namespace gsyn
