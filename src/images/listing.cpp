#include "images/listing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "core/error.hpp"
#include "core/text.hpp"
#include "formats/file.hpp"

namespace gsyn {
namespace {

namespace fs = std::filesystem;

constexpr Index longest_list = Index{256} << 20;

// Hidden entries are the thumbnails, checkpoints and resource forks of other programs.
std::vector<fs::path> search_folder(const fs::path& folder) {
  std::vector<fs::path> found;
  try {
    std::vector within{fs::canonical(folder)};
    const auto options = fs::directory_options::follow_directory_symlink;
    for (auto entry = fs::recursive_directory_iterator(folder, options); entry != fs::end(entry); ++entry) {
      if (entry->path().filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if (entry->is_directory()) {
        within.resize(entry.depth() + 1);
        within.push_back(fs::canonical(entry->path()));
        if (std::ranges::count(within, within.back()) > 1)
          throw InputError(quote(entry->path().string()) + " is a link to a folder that it lies in");
      } else if (is_named_as_image(entry->path())) {
        found.push_back(entry->path());
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw InputError(fmt::format("cannot search {}: {}", quote(folder.string()), error.code().message()));
  }
  std::ranges::sort(found, {}, &fs::path::native);
  return found;
}

std::vector<fs::path> read_list(const fs::path& list, const fs::path& folder) {
  const Index bytes = InputFile(list).size();
  if (bytes > longest_list) throw InputError(quote(list.string()) + " is larger than 256 MiB");
  std::string text = read_text(list, bytes);
  if (text.find('\0') != std::string::npos)
    throw InputError(quote(list.string()) +
                     " has zero bytes, as UTF-16 has; expected UTF-8 text with a path on each line");
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  std::vector<fs::path> found;
  std::istringstream lines(text);
  Index number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    line.erase(line.find_last_not_of(" \t\r") + 1).erase(0, line.find_first_not_of(" \t"));
    if (line.empty()) continue;
    std::error_code unreadable;
    if (!fs::is_regular_file(found.emplace_back(folder / line), unreadable))
      throw InputError(Place::named(list.string()).at(number, 1), "there is no file " + quote(found.back().string()));
  }
  return found;
}

}  // namespace

std::string extension_of(const fs::path& path) {
  std::string text = path.extension().string();
  std::ranges::transform(text, text.begin(),
                         [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); });
  return text;
}

bool is_named_as_image(const fs::path& path) {
  const std::string extension = extension_of(path);
  return extension == ".png" || extension == ".jpg" || extension == ".jpeg";
}

std::vector<fs::path> list_images(const fs::path& path, const std::optional<fs::path>& list_folder) {
  std::error_code unreadable;
  const bool is_folder = fs::is_directory(path, unreadable);
  if (!is_folder && extension_of(path) != ".txt") {
    const InputFile file(path);
    if (is_named_as_image(path)) return {file.path()};
    throw InputError(quote(path.string()) +
                     " is no folder, and does not end in .png, .jpg, .jpeg or, for a list, .txt");
  }
  std::vector<fs::path> found =
      is_folder ? search_folder(path) : read_list(path, list_folder.value_or(path.parent_path()));
  if (found.empty()) throw InputError(quote(path.string()) + " has no PNG or JPEG images; expected at least one");
  return found;
}

}  // namespace gsyn
