#include "formats/folder_search.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

namespace fs = std::filesystem;

// Hidden entries are the thumbnails, checkpoints and resource forks of other programs.
bool is_hidden(const fs::path& path) { return path.filename().string().starts_with('.'); }

[[noreturn]] void cannot_search(const fs::path& folder, const fs::filesystem_error& error) {
  throw InputError(fmt::format("cannot search {}: {}", quote(folder.string()), error.code().message()));
}

}  // namespace

std::string extension_of(const fs::path& path) {
  std::string text = path.extension().string();
  std::ranges::transform(text, text.begin(),
                         [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); });
  return text;
}

std::vector<fs::path> search_folder(const fs::path& folder, bool (*is_wanted)(const fs::path&)) {
  std::vector<fs::path> found;
  try {
    std::vector within{fs::canonical(folder)};
    const auto options = fs::directory_options::follow_directory_symlink;
    for (auto entry = fs::recursive_directory_iterator(folder, options); entry != fs::end(entry); ++entry) {
      if (is_hidden(entry->path())) {
        entry.disable_recursion_pending();
      } else if (entry->is_directory()) {
        within.resize(entry.depth() + 1);
        within.push_back(fs::canonical(entry->path()));
        if (std::ranges::count(within, within.back()) > 1)
          throw InputError(quote(entry->path().string()) + " is a link to a folder that it lies in");
      } else if (is_wanted(entry->path())) {
        found.push_back(entry->path());
      }
    }
  } catch (const fs::filesystem_error& error) {
    cannot_search(folder, error);
  }
  std::ranges::sort(found, {}, &fs::path::native);
  return found;
}

std::vector<std::string> subfolders_of(const fs::path& folder) {
  std::vector<std::string> names;
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      if (!is_hidden(entry.path()) && entry.is_directory()) names.push_back(entry.path().filename().string());
    }
  } catch (const fs::filesystem_error& error) {
    cannot_search(folder, error);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace gsyn
