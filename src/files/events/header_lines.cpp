#include "files/events/header_lines.hpp"

#include <fmt/core.h>

#include "files/events/refusals.hpp"

namespace gsyn {

std::string take_header_line(ByteCursor& cursor) {
  // jAER writes all its preferences there.
  constexpr Index longest_header = Index{1} << 24;
  std::string line;
  while (!line.ends_with('\n')) {
    if (cursor.left() == 0) refuse_file(cursor.file(), "is cut off within its header");
    if (cursor.position() >= longest_header) refuse_file(cursor.file(), "has a header of more than 16 MiB");
    line += static_cast<char>(*cursor.take(1));
  }
  return line.erase(line.find_last_not_of(" \r\n") + 1);
}

void require_whole_records(const ByteCursor& cursor, Index record_bytes) {
  if (cursor.left() % record_bytes == 0) return;
  refuse_file(cursor.file(), fmt::format("is cut off: it has {} bytes after its header, expected a multiple of {}",
                                         cursor.left(), record_bytes));
}

}  // namespace gsyn
