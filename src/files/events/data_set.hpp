#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/index.hpp"
#include "files/formats/folder_search.hpp"

namespace gsyn {

/// The recordings that a path stands for, sorted by path.
struct EventDataSet {
  std::vector<std::filesystem::path> paths;
  std::vector<std::filesystem::path> skipped{};
  std::vector<Index> labels{};               ///< of each, if they lie in class folders
  std::vector<std::string> class_names{};    ///< by label, unless the folders are named by their labels
  std::vector<std::string> empty_classes{};  ///< those of the names that have no recording
  /// Whether they are plain arrays in folders such as user01_led, named by their labels, as tonic has DVS Gesture.
  bool is_tonic_gestures = false;
};

enum class LabelSource { folders, file_names };

/// Takes a file, a folder of files, or a folder of class folders. Throws InputError where there is no recording,
/// or one of a kind that cannot be read. Without `labels`, only tonic's gestures take theirs from the file names.
EventDataSet list_recordings(const std::filesystem::path& path, NameOrder order, std::optional<LabelSource> labels);

}  // namespace gsyn
