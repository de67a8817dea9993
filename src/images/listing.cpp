#include "images/listing.hpp"

#include <algorithm>
#include <sstream>

#include "core/error.hpp"
#include "core/text.hpp"
#include "formats/file.hpp"

namespace gsyn {
namespace {

namespace fs = std::filesystem;

constexpr Index longest_list = Index{256} << 20;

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
      is_folder ? search_folder(path, is_named_as_image) : read_list(path, list_folder.value_or(path.parent_path()));
  if (found.empty()) throw InputError(quote(path.string()) + " has no PNG or JPEG images; expected at least one");
  return found;
}

}  // namespace gsyn
