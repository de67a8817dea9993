#include "files/events/prophesee_header.hpp"

#include "files/events/header_lines.hpp"
#include "files/events/refusals.hpp"

namespace gsyn {
namespace {

// Older headers have no last line, and events may start with "% " too.
bool is_at_key(ByteCursor& cursor) {
  const std::string_view next = cursor.peek(256);
  const auto is_text = [](unsigned char letter) { return letter >= ' ' || letter == '\t' || letter == '\r'; };
  return next.starts_with("% ") && std::ranges::all_of(next.substr(0, next.find('\n')), is_text);
}

}  // namespace

std::map<std::string, std::string> read_prophesee_header(ByteCursor& cursor) {
  if (!is_at_key(cursor))
    refuse_file(cursor.file(), "does not start with '% '; expected the header of a Prophesee file");
  std::map<std::string, std::string> fields;
  while (!fields.contains("end") && is_at_key(cursor)) {
    const std::string line = take_header_line(cursor) + ' ';
    const std::size_t space = std::min(line.find(' ', 2), line.size());
    std::string key = line.substr(2, space - 2);
    for (char& letter : key) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    fields[key] = space + 1 < line.size() ? line.substr(space + 1, line.size() - space - 2) : "";
  }
  return fields;
}

}  // namespace gsyn
