#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace gsyn {

/// With its dot, in lower case.
std::string extension_of(const std::filesystem::path& path);

/// The wanted files below a folder that are not hidden, sorted by the bytes of their paths. Links are followed.
std::vector<std::filesystem::path> search_folder(const std::filesystem::path& folder,
                                                 bool (*is_wanted)(const std::filesystem::path&));

/// The folders in a folder that are not hidden, sorted by the bytes of their names.
std::vector<std::string> subfolders_of(const std::filesystem::path& folder);

}  // namespace gsyn
