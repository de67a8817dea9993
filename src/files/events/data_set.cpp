#include "files/events/data_set.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/events/readers.hpp"

namespace gsyn {
namespace {

namespace fs = std::filesystem;

using LabelsByFolder = std::map<std::string, Index>;

// The folder directly below `root` that a recording lies in, or nothing.
std::string class_folder_of(const fs::path& recording, const fs::path& root) {
  const fs::path below = recording.lexically_relative(root);
  return below.has_parent_path() ? below.begin()->string() : "";
}

// Returns false unless every name is a number. Sorted as text, 10 would be the class after 1.
bool label_by_number(LabelsByFolder& folders, const fs::path& root) {
  for (auto& [name, label] : folders) {
    const auto parsed = std::from_chars(name.data(), name.data() + name.size(), label);
    if (parsed.ec != std::errc() || name.find_first_not_of("0123456789") != std::string::npos) return false;
  }
  std::map<Index, std::string> names;
  for (const auto& [name, label] : folders) {
    if (const auto [other, is_new] = names.emplace(label, name); !is_new) {
      throw InputError(fmt::format("{} has the folders {} and {}; expected one for class {}", quote(root.string()),
                                   quote(other->second), quote(name), label));
    }
  }
  return true;
}

void label_by_name(LabelsByFolder& folders, const fs::path& root, NameOrder order, EventDataSet& set) {
  set.class_names = subfolders_of(root, order);
  for (Index label = 0; label < std::ssize(set.class_names); ++label) {
    const std::string& name = set.class_names[label];
    if (!folders.contains(name)) set.empty_classes.push_back(name);
    folders[name] = label;
  }
}

}  // namespace

EventDataSet list_recordings(const fs::path& path, NameOrder order) {
  if (std::error_code unreadable; !fs::is_directory(path, unreadable)) {
    const InputFile file(path);
    if (is_named_as_recording(path)) return {{file.path()}};
    throw InputError(quote(path.string()) + " is no folder, and does not end in " + recording_endings);
  }
  FolderSearch search = search_folder(path, is_named_as_recording, order);
  constexpr auto other_formats =
      std::to_array<std::string_view>({".aedat2", ".aedat3", ".aedat4", ".dat", ".es", ".h5", ".hdf5", ".npz", ".raw"});
  if (const fs::path* other = search.skipped_with(other_formats); other != nullptr && !search.found.empty())
    throw InputError(fmt::format("{} lies among the recordings, but does not end in {}; convert it, or move it",
                                 quote(other->string()), recording_endings));
  EventDataSet set{std::move(search.found), std::move(search.skipped)};
  if (set.paths.empty())
    throw InputError(quote(path.string()) + " has no recordings; expected files that end in " + recording_endings);

  LabelsByFolder folders;
  const fs::path* loose = nullptr;
  for (const fs::path& recording : set.paths) {
    const std::string folder = class_folder_of(recording, path);
    if (!folder.empty()) folders[folder] = 0;
    if (folder.empty() && loose == nullptr) loose = &recording;
  }
  if (folders.empty()) return set;
  if (loose != nullptr) {
    throw InputError(fmt::format("{} lies beside class folders such as {}, and so has no label; move it",
                                 quote(loose->string()), quote(folders.begin()->first)));
  }
  if (!label_by_number(folders, path)) label_by_name(folders, path, order, set);
  for (const fs::path& recording : set.paths) set.labels.push_back(folders.at(class_folder_of(recording, path)));
  return set;
}

}  // namespace gsyn
