#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/index.hpp"
#include "files/formats/folder_search.hpp"

namespace gsyn {

struct ListedLine {
  Index number;
  std::string text;
};

/// The lines of a text file that are not blank, without the spaces around them.
std::vector<ListedLine> read_lines(const std::filesystem::path& list);

bool is_named_as_image(const std::filesystem::path& path);

/// The images that a path stands for: those below a folder, sorted by path; those on the lines of a .txt file; or else
/// the file itself. Throws InputError where one is missing or of a kind that cannot be read, or there is none. Lines
/// are relative to `list_folder`, or else to the list.
FolderSearch list_images(const std::filesystem::path& path, NameOrder order,
                         const std::optional<std::filesystem::path>& list_folder = {});

}  // namespace gsyn
