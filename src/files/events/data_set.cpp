#include "files/events/data_set.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/events/heidelberg.hpp"
#include "files/events/readers.hpp"
#include "files/formats/npy_header.hpp"

namespace gsyn {
namespace {

namespace fs = std::filesystem;

using LabelsByFolder = std::map<std::string, Index>;

// The folder directly below `root` that a recording lies in, or nothing.
std::string class_folder_of(const fs::path& recording, const fs::path& root) {
  const fs::path below = recording.lexically_relative(root);
  return below.has_parent_path() ? below.begin()->string() : "";
}

std::optional<Index> as_class_number(const std::string& name) {
  Index number = 0;
  const auto parsed = std::from_chars(name.data(), name.data() + name.size(), number);
  if (parsed.ec != std::errc() || name.find_first_not_of("0123456789") != std::string::npos) return std::nullopt;
  return number;
}

// Returns false unless every name is a number. Sorted as text, 10 would be the class after 1.
bool label_by_number(LabelsByFolder& folders, const fs::path& root) {
  for (auto& [name, label] : folders) {
    const std::optional<Index> number = as_class_number(name);
    if (!number) return false;
    label = *number;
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

EventDataSet find_recordings(const fs::path& path, NameOrder order) {
  if (std::error_code unreadable; !fs::is_directory(path, unreadable)) {
    const InputFile file(path);
    if (is_named_as_recording(path)) return {{file.path()}};
    throw InputError(
        fmt::format("{} is no folder, and does not end in .h5, .h5.gz, {}", quote(path.string()), recording_endings));
  }
  FolderSearch search = search_folder(path, is_named_as_recording, order);
  if (const auto many = std::ranges::find_if(search.skipped, HeidelbergFile::is_named_so);
      many != search.skipped.end()) {
    throw InputError(fmt::format("{} is an HDF5 file, which holds a whole data set; name it as the source, or move it",
                                 quote(many->string())));
  }
  constexpr auto other_formats = std::to_array<std::string_view>({".es"});
  if (const fs::path* other = search.skipped_with(other_formats); other != nullptr && !search.found.empty())
    throw InputError(fmt::format("{} lies among the recordings, but does not end in {}; convert it, or move it",
                                 quote(other->string()), recording_endings));
  if (search.found.empty())
    throw InputError(quote(path.string()) + " has no recordings; expected files that end in " + recording_endings);
  return {std::move(search.found), std::move(search.skipped)};
}

bool are_tonic_gestures(const std::vector<fs::path>& paths) {
  const auto is_named_so = [](const fs::path& path) {
    const std::string folder = path.parent_path().filename().string();
    return folder.size() > 7 && folder.starts_with("user") && as_class_number(folder.substr(4, 2)) &&
           folder[6] == '_' && path.extension() == ".npy" && as_class_number(path.stem().string());
  };
  return std::ranges::all_of(paths, is_named_so) &&
         read_npy_header(InputFile(paths[0]), NpyItems::numbers_or_records).kind != 'V';
}

void label_by_file_name(EventDataSet& set) {
  for (const fs::path& recording : set.paths) {
    const std::optional<Index> label = as_class_number(recording.stem().string());
    if (!label)
      throw InputError(quote(recording.string()) + " is not named by its label; expected a name such as 7.npy");
    set.labels.push_back(*label);
  }
}

void label_by_folder(EventDataSet& set, const fs::path& path, NameOrder order) {
  LabelsByFolder folders;
  const fs::path* loose = nullptr;
  for (const fs::path& recording : set.paths) {
    const std::string folder = class_folder_of(recording, path);
    if (!folder.empty()) folders[folder] = 0;
    if (folder.empty() && loose == nullptr) loose = &recording;
  }
  if (folders.empty()) return;
  if (loose != nullptr) {
    throw InputError(fmt::format("{} lies beside class folders such as {}, and so has no label; move it",
                                 quote(loose->string()), quote(folders.begin()->first)));
  }
  if (!label_by_number(folders, path)) label_by_name(folders, path, order, set);
  for (const fs::path& recording : set.paths) set.labels.push_back(folders.at(class_folder_of(recording, path)));
}

}  // namespace

EventDataSet list_recordings(const fs::path& path, NameOrder order, std::optional<LabelSource> labels) {
  EventDataSet set = find_recordings(path, order);
  set.is_tonic_gestures = are_tonic_gestures(set.paths);
  if (labels ? labels == LabelSource::file_names : set.is_tonic_gestures) {
    label_by_file_name(set);
  } else {
    label_by_folder(set, path, order);
  }
  return set;
}

}  // namespace gsyn
