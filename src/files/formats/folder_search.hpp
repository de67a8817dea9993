#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace gsyn {

/// By bytes, 10.png comes before 2.png. By numbers, each run of digits counts as its value.
enum class NameOrder { bytes, numbers };

bool precedes(std::string_view a, std::string_view b, NameOrder order);

/// With its dot, in lower case.
std::string extension_of(const std::filesystem::path& path);

struct FolderSearch {
  std::vector<std::filesystem::path> found;
  /// The files that may have been meant too: neither notes and tables, nor what other programs hide.
  std::vector<std::filesystem::path> skipped{};

  /// The first of those with one of these endings, or null.
  const std::filesystem::path* skipped_with(std::span<const std::string_view> endings) const;
};

/// The wanted files below a folder that are not hidden, sorted by their paths. Links are followed.
FolderSearch search_folder(const std::filesystem::path& folder, bool (*is_wanted)(const std::filesystem::path&),
                           NameOrder order);

/// The sorted names of the folders in a folder that are not hidden.
std::vector<std::string> subfolders_of(const std::filesystem::path& folder, NameOrder order);

}  // namespace gsyn
