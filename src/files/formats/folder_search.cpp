#include "files/formats/folder_search.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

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

bool is_note(const fs::path& path) {
  constexpr std::array endings{".txt", ".md", ".csv", ".tsv", ".json", ".yaml", ".yml", ".xml", ".npy", ".db", ".ini"};
  return std::ranges::count(endings, extension_of(path)) > 0;
}

// Takes a run of digits off the front, and returns it without its leading zeros.
std::string_view take_number(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits.substr(std::min(digits.find_first_not_of('0'), digits.size()));
}

}  // namespace

bool precedes(std::string_view a, std::string_view b, NameOrder order) {
  const auto starts_with_digit = [](std::string_view text) { return text[0] >= '0' && text[0] <= '9'; };
  if (order == NameOrder::bytes) return a < b;
  std::string_view x = a;
  std::string_view y = b;
  while (!x.empty() && !y.empty()) {
    if (starts_with_digit(x) && starts_with_digit(y)) {
      const std::string_view m = take_number(x);
      const std::string_view n = take_number(y);
      if (m != n) return std::pair(m.size(), m) < std::pair(n.size(), n);
    } else {
      if (x[0] != y[0]) return x < y;
      x.remove_prefix(1);
      y.remove_prefix(1);
    }
  }
  return x == y ? a < b : x.empty();
}

const fs::path* FolderSearch::skipped_with(std::span<const std::string_view> endings) const {
  const auto first = std::ranges::find_if(
      skipped, [endings](const fs::path& path) { return std::ranges::count(endings, extension_of(path)) > 0; });
  return first != skipped.end() ? &*first : nullptr;
}

std::string extension_of(const fs::path& path) {
  std::string text = path.extension().string();
  std::ranges::transform(text, text.begin(),
                         [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); });
  return text;
}

FolderSearch search_folder(const fs::path& folder, bool (*is_wanted)(const fs::path&), NameOrder order) {
  FolderSearch search;
  try {
    std::vector within{fs::canonical(folder)};
    const auto options = fs::directory_options::follow_directory_symlink;
    for (auto entry = fs::recursive_directory_iterator(folder, options); entry != fs::end(entry); ++entry) {
      if (is_hidden(entry->path())) {
        entry.disable_recursion_pending();
        if (is_wanted(entry->path()) && !entry->path().filename().string().starts_with("._"))
          search.skipped.push_back(entry->path());
      } else if (entry->is_directory()) {
        within.resize(entry.depth() + 1);
        within.push_back(fs::canonical(entry->path()));
        if (std::ranges::count(within, within.back()) > 1)
          throw InputError(quote(entry->path().string()) + " is a link to a folder that it lies in");
      } else if (is_wanted(entry->path())) {
        search.found.push_back(entry->path());
      } else if (!is_note(entry->path())) {
        search.skipped.push_back(entry->path());
      }
    }
  } catch (const fs::filesystem_error& error) {
    cannot_search(folder, error);
  }
  std::ranges::sort(
      search.found, [order](std::string_view a, std::string_view b) { return precedes(a, b, order); },
      &fs::path::native);
  std::ranges::sort(search.skipped);
  return search;
}

std::vector<std::string> subfolders_of(const fs::path& folder, NameOrder order) {
  std::vector<std::string> names;
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      if (!is_hidden(entry.path()) && entry.is_directory()) names.push_back(entry.path().filename().string());
    }
  } catch (const fs::filesystem_error& error) {
    cannot_search(folder, error);
  }
  std::ranges::sort(names, [order](std::string_view a, std::string_view b) { return precedes(a, b, order); });
  return names;
}

}  // namespace gsyn
