#include "files/events/data_set.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/events/heidelberg.hpp"
#include "files/events/readers.hpp"
#include "files/formats/file_labels.hpp"
#include "files/formats/npy_header.hpp"

namespace gsyn {
namespace {

namespace fs = std::filesystem;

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

}  // namespace

EventDataSet list_recordings(const fs::path& path, NameOrder order) {
  EventDataSet set = find_recordings(path, order);
  set.is_tonic_gestures = are_tonic_gestures(set.paths);
  return set;
}

}  // namespace gsyn
