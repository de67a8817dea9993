// An event is a byte of x, a byte of y, a bit of polarity, and 23 bits of microseconds with the highest first.

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/events/readers.hpp"
#include "files/formats/byte_cursor.hpp"

namespace gsyn {

void read_nmnist_events(const InputFile& file, const EventVisitor& visit) {
  constexpr Index record_bytes = 5;
  // A record in this row is no event. It makes all after it later, by as much as in the data set's own reader.
  constexpr Index overflow_row = 240;
  constexpr Index overflow_time = Index{1} << 13;

  ByteCursor cursor(file);
  if (cursor.left() % record_bytes != 0) {
    throw InputError(fmt::format("{} is cut off, or no N-MNIST file: it has {} bytes, expected {} for each event",
                                 quote(file.path().string()), cursor.left(), record_bytes));
  }
  std::vector<CameraEvent> events(events_at_once);
  Index overflowed = 0;
  while (cursor.left() > 0) {
    const Index records = std::min(events_at_once, cursor.left() / record_bytes);
    const std::uint8_t* record = cursor.take(records * record_bytes);
    std::size_t count = 0;
    for (Index i = 0; i < records; ++i, record += record_bytes) {
      if (record[1] == overflow_row) {
        overflowed += overflow_time;
        continue;
      }
      const Index time = (record[2] & 0x7F) << 16 | record[3] << 8 | record[4];
      events[count++] = {record[0], record[1], overflowed + time, record[2] >> 7};
    }
    visit(std::span(events).first(count));
  }
}

}  // namespace gsyn
