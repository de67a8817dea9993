#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "core/index.hpp"

namespace gsyn {

inline constexpr Index checkpoint_format = 1;

/// Whether the file has the checksum that its first line states. Throws InputError for one of a later format.
bool is_intact_checkpoint(const std::filesystem::path& file);

/// The checkpoints of one run, as files. One appears under its name only when it is complete and on the disk.
class CheckpointSeries {
 public:
  struct Search {
    std::optional<std::filesystem::path> good;
    std::vector<std::filesystem::path> damaged;  ///< those that are newer
  };

  explicit CheckpointSeries(const std::filesystem::path& output_folder) : folder_(output_folder / "checkpoints") {}

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path file_at(Index step) const;
  static Index step_of(const std::filesystem::path& file);
  /// The newest first.
  std::vector<std::filesystem::path> files() const;
  Search newest_good() const;
  /// Takes a file out of the series, and returns its new name.
  static std::filesystem::path set_aside(const std::filesystem::path& damaged);
  void keep_newest(Index count) const;

  /// Where to write the next one. Nothing is there.
  std::filesystem::path new_draft() const;
  std::filesystem::path commit_draft(Index step) const;
  void discard_draft() const;

 private:
  std::filesystem::path draft() const { return folder_ / ".draft.h5"; }

  std::filesystem::path folder_;
};

}  // namespace gsyn
