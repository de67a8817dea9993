#pragma once

#include <filesystem>
#include <vector>

#include "files/formats/folder_search.hpp"

namespace gsyn {

/// The recordings that a path stands for, sorted by path.
struct EventDataSet {
  std::vector<std::filesystem::path> paths;
  std::vector<std::filesystem::path> skipped{};
  /// Whether they are plain arrays in folders such as user01_led, named by their labels, as tonic has DVS Gesture.
  bool is_tonic_gestures = false;
};

/// Takes a file, a folder of files, or a folder of class folders. Throws InputError where there is no recording,
/// or one of a kind that cannot be read.
EventDataSet list_recordings(const std::filesystem::path& path, NameOrder order);

}  // namespace gsyn
