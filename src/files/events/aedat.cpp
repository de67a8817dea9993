#include "files/events/aedat.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "files/events/header_lines.hpp"
#include "files/events/readers.hpp"
#include "files/events/refusals.hpp"

namespace gsyn {

void read_aedat_events(const InputFile& file, const EventVisitor& visit) {
  constexpr std::string_view key = "#!AER-DAT";
  ByteCursor cursor(file);
  if (cursor.left() == 0) refuse_file(file, "is empty; expected an AEDAT recording");
  if (cursor.peek(key.size()) != key)
    refuse_file(file, "does not start with #!AER-DAT; expected AEDAT 2.0, 3.1 or 4.0");
  const std::string version = take_header_line(cursor).substr(key.size());
  if (version == "2.0") return read_aedat2(cursor, visit);
  if (version == "3.1") return read_aedat3(cursor, visit);
  if (version == "4.0") return read_aedat4(cursor, visit);
  refuse_file(file, fmt::format("has AEDAT version {}; expected 2.0, 3.1 or 4.0", quote(version)));
}

}  // namespace gsyn
