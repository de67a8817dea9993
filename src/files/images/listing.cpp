#include "files/images/listing.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/formats/file.hpp"
#include "files/formats/home_path.hpp"

namespace gsyn {

namespace fs = std::filesystem;

std::vector<ListedLine> read_lines(const fs::path& list) {
  constexpr Index longest_list = Index{256} << 20;
  const Index bytes = InputFile(list).size();
  if (bytes > longest_list) throw InputError(quote(list.string()) + " is larger than 256 MiB");
  std::string text = read_text(list, bytes);
  const Encoding encoding = Encoding::of(text);
  if (encoding.first_zero)
    throw InputError(quote(list.string()) +
                     " has zero bytes, as UTF-16 has; expected UTF-8 text with a path on each line");
  text.erase(0, encoding.mark_bytes);
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  std::vector<ListedLine> found;
  std::istringstream lines(text);
  Index number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    line.erase(line.find_last_not_of(" \t\r") + 1).erase(0, line.find_first_not_of(" \t"));
    if (!line.empty()) found.push_back({number, line});
  }
  return found;
}

namespace {

std::vector<fs::path> read_list(const fs::path& list, const fs::path& folder) {
  std::vector<fs::path> found;
  for (const auto& [number, line] : read_lines(list)) {
    std::error_code unreadable;
    if (!fs::is_regular_file(found.emplace_back(folder / expand_home(line)), unreadable))
      throw InputError(SourceLocation::named(list.string()).at(number, 1),
                       "there is no file " + quote(found.back().string()));
  }
  return found;
}

bool starts_as_image(const fs::path& path) {
  std::string start(4, '\0');
  if (std::error_code unreadable; fs::is_regular_file(path, unreadable))
    std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == "\x89PNG" || start.starts_with("\xFF\xD8\xFF");
}

// To go on without one would shift every later image against its label.
void refuse_other_images(const FolderSearch& search) {
  constexpr auto endings = std::to_array<std::string_view>(
      {".avif", ".bmp", ".dcm", ".dib", ".dng", ".exr", ".gif", ".hdr", ".heic", ".heif", ".ico", ".j2k",  ".jp2",
       ".jxl",  ".pbm", ".pcx", ".pfm", ".pgm", ".pnm", ".ppm", ".psd", ".svg",  ".tga",  ".tif", ".tiff", ".webp"});
  const std::string remedy = ", move it, or list the wanted images in a .txt file";
  if (const fs::path* other = search.skipped_with(endings))
    throw InputError(quote(other->string()) + " is neither a PNG nor a JPEG image; convert it" + remedy);
  for (const fs::path& path : search.skipped) {
    if (!is_named_as_image(path) && starts_as_image(path))
      throw InputError(quote(path.string()) + " is an image, but does not end in .png, .jpg or .jpeg; rename it" +
                       remedy);
  }
}

}  // namespace

bool is_named_as_image(const fs::path& path) {
  const std::string extension = extension_of(path);
  return extension == ".png" || extension == ".jpg" || extension == ".jpeg";
}

FolderSearch list_images(const fs::path& path, NameOrder order, const std::optional<fs::path>& list_folder) {
  std::error_code unreadable;
  const bool is_folder = fs::is_directory(path, unreadable);
  if (!is_folder && extension_of(path) != ".txt") {
    const InputFile file(path);
    if (is_named_as_image(path)) return {{file.path()}};
    throw InputError(quote(path.string()) +
                     " is no folder, and does not end in .png, .jpg, .jpeg or, for a list, .txt");
  }
  FolderSearch search = is_folder ? search_folder(path, is_named_as_image, order)
                                  : FolderSearch{read_list(path, list_folder.value_or(path.parent_path()))};
  refuse_other_images(search);
  if (search.found.empty())
    throw InputError(quote(path.string()) + " has no PNG or JPEG images; expected at least one");
  return search;
}

}  // namespace gsyn
