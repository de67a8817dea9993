#pragma once

#include <filesystem>
#include <vector>

namespace gsyn {

/// The images that a path stands for: those below a folder, sorted by path; those on the lines of a .txt file; or else
/// the file itself. Throws InputError where one is missing, or there is none.
std::vector<std::filesystem::path> list_images(const std::filesystem::path& path);

}  // namespace gsyn
