#include "results/report/html.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace gsyn::report {

// A path starts a text, a quotation or an item of a list.
std::string without_folders(std::string_view text) {
  std::string shown;
  for (std::size_t at = 0; at < text.size();) {
    const char before = at == 0 ? ' ' : text[at - 1];
    const bool starts_path = text[at] == '/' && std::string_view(" '\"[(=").find(before) != std::string_view::npos;
    if (!starts_path) {
      shown += text[at++];
      continue;
    }
    // A folder's name may hold spaces, so the path ends at its last slash before anything else begins.
    const std::size_t end = std::min({text.find(" '", at), text.find(" /", at), text.find("': ", at), text.size()});
    const std::size_t slash = text.rfind('/', end - 1);
    if (slash == at) shown += '/';
    at = slash + 1;
  }
  return shown;
}

std::string escape(std::string_view whole_text, std::size_t most_letters) {
  const std::string text = without_folders(whole_text.substr(0, std::size_t{1} << 14));
  constexpr std::size_t longest_letter = 4;
  std::string html;
  std::size_t letters = 0;
  std::size_t bytes = 0;
  for (const unsigned char byte : text) {
    letters += (byte & 0xc0) != 0x80 ? 1 : 0;
    ++bytes;
    if (letters > most_letters || bytes > longest_letter * (letters + 1)) return html + "…";
    if (std::string_view("&<>\"'").find(static_cast<char>(byte)) != std::string_view::npos) {
      html += fmt::format("&#{};", static_cast<int>(byte));
    } else {
      html += byte < ' ' || byte == 0x7f ? ' ' : static_cast<char>(byte);
    }
  }
  return html;
}

std::string count_text(Index count) {
  std::string text = std::to_string(count);
  for (Index at = std::ssize(text) - 3; at > (count < 0 ? 1 : 0); at -= 3) text.insert(at, 1, ',');
  return text;
}

std::string count_text(Index count, std::string_view noun) {
  return fmt::format("{} {}{}", count_text(count), noun, count == 1 ? "" : "s");
}

std::string number_text(double number) {
  const double size = std::abs(number);
  return size >= 999.5 && size < 1e9 ? count_text(std::llround(number)) : fmt::format("{:.3g}", number);
}

std::string percent_text(double share) { return number_text(100 * share) + "%"; }

}  // namespace gsyn::report
