#pragma once

#include <optional>

#include "core/index.hpp"
#include "files/formats/folder_search.hpp"

namespace gsyn {

/// `folders` that are all named by numbers give those. Otherwise a folder's label is its place in the sorted order.
enum class LabelSource { folders, sorted_folders, file_names };

/// The classes that the paths of a data set give.
struct FileLabels {
  std::vector<Index> of_file;              ///< empty where there are no class folders
  std::vector<std::string> class_names;    ///< by label, unless the folders are named by their labels
  std::vector<std::string> empty_classes;  ///< those of the names that have no file
};

/// Nothing unless the name has only digits.
std::optional<Index> as_class_number(const std::string& name);

/// The class folders lie directly below `root`. Throws InputError where only some files have a label.
FileLabels label_files(const std::vector<std::filesystem::path>& files, const std::filesystem::path& root,
                       NameOrder order, LabelSource source);

}  // namespace gsyn
