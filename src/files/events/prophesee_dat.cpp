// After its header, a .dat file has the type and the size of its events. An event is two little-endian words: its time,
// and then 14 bits of x, 14 of y and 4 of polarity, from the lowest.

#include <fmt/core.h>

#include "core/text.hpp"
#include "files/events/header_lines.hpp"
#include "files/events/prophesee_header.hpp"
#include "files/events/readers.hpp"
#include "files/events/refusals.hpp"
#include "files/events/wrapping_clock.hpp"

namespace gsyn {

void read_dat_events(const InputFile& file, const EventVisitor& visit) {
  constexpr Index record_bytes = 8;
  constexpr int plain_2d = 0;
  constexpr int contrast_detection = 12;

  ByteCursor cursor(file);
  const auto header = read_prophesee_header(cursor);
  if (const auto version = header.find("version"); version != header.end() && version->second != "2")
    refuse_file(file, fmt::format("has DAT version {}; expected 2", quote(version->second)));
  if (cursor.left() < 2) refuse_file(file, "is cut off within its header");
  const int type = *cursor.take(1);
  const int size = *cursor.take(1);
  if ((type != plain_2d && type != contrast_detection) || size != record_bytes) {
    refuse_file(
        file, fmt::format("has events of type {} and {} bytes; expected a camera's, of type 0 or 12 and 8 bytes", type,
                          size));
  }
  require_whole_records(cursor, record_bytes);
  WrappingClock clock(32);
  EventStretches events(visit);
  while (cursor.left() > 0) {
    const std::uint8_t* record = cursor.take(record_bytes);
    const auto data = little_endian<std::uint32_t>(record + 4);
    events.add(
        {data & 0x3FFFU, data >> 14U & 0x3FFFU, clock.unwrap(little_endian<std::uint32_t>(record)), data >> 28U});
  }
  events.flush();
}

}  // namespace gsyn
