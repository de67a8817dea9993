#pragma once

// A run never removes learned weights or checkpoints to make room. It moves them to a folder earlier-N, which is an
// output folder itself, and which goes once a run has finished with counterparts of its own.

#include "results/output/output_folder.hpp"

namespace gsyn {

/// What a run has saved.
struct SavedWork {
  AdaptingConnections connections;
  bool has_checkpoint = false;
  std::set<std::string> trained_files{};
  Index steps = 0;
};

/// The files that `set_aside_earlier_run` will move or link, so that claiming the folder frees none of their space.
std::set<std::string> files_to_set_aside(const OutputFolder& folder, bool resumes);
/// Before the folder is claimed. Returns the new folder, if there was anything to lose. A run that `resumes` keeps the
/// checkpoints and the recordings as its own.
std::optional<std::filesystem::path> set_aside_earlier_run(const OutputFolder& folder, bool resumes);

/// The folders earlier-N that gsyn has made, and in which nothing has run since.
std::vector<std::filesystem::path> earlier_runs_in(const std::filesystem::path& folder);
/// Removes one of them, if the run's own work replaces all of it and the run reads nothing there.
void remove_if_replaced(const std::filesystem::path& earlier, const SavedWork& own,
                        const std::vector<std::filesystem::path>& inputs);

}  // namespace gsyn
