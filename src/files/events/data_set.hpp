#pragma once

#include <filesystem>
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
};

/// Takes a file, a folder of files, or a folder of class folders. Throws InputError where there is no recording,
/// or one of a kind that cannot be read.
EventDataSet list_recordings(const std::filesystem::path& path, NameOrder order);

}  // namespace gsyn
