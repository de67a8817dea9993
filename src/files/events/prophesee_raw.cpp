// After its header, a .raw file has the little-endian words that the camera sent. The top four bits of a word give its
// type. A recording may start anywhere in that stream, so events are left out until their time and place are known.

#include <fmt/core.h>

#include <bit>
#include <optional>

#include "core/text.hpp"
#include "files/events/header_lines.hpp"
#include "files/events/prophesee_header.hpp"
#include "files/events/readers.hpp"
#include "files/events/refusals.hpp"
#include "files/events/wrapping_clock.hpp"

namespace gsyn {
namespace {

// Bit i of the mask stands for the event at x + i.
void add_row_of(CameraEvent first, std::uint32_t mask, EventStretches& events) {
  for (; mask != 0; mask &= mask - 1) events.add({first.x + std::countr_zero(mask), first.y, first.t, first.p});
}

// EVT 2.1 has a mask beside each word of EVT 2.0. Its legacy order has the word first.
enum class Evt2Layout { plain, mask_first, mask_last };

void read_evt2(ByteCursor& cursor, Evt2Layout layout, EventStretches& events) {
  enum Type { off = 0, on = 1, time_high = 8 };
  const Index record_bytes = layout == Evt2Layout::plain ? 4 : 8;
  const Index word_offset = layout == Evt2Layout::mask_first ? 4 : 0;
  require_whole_records(cursor, record_bytes);
  WrappingClock clock(28);
  std::optional<Index> high;
  while (cursor.left() > 0) {
    const std::uint8_t* record = cursor.take(record_bytes);
    const auto word = little_endian<std::uint32_t>(record + word_offset);
    const std::uint32_t type = word >> 28U;
    if (type == time_high) high = clock.unwrap(word & 0x0FFF'FFFFU);
    if (type > on || !high) continue;
    add_row_of({word >> 11U & 0x7FFU, word & 0x7FFU, *high << 6 | (word >> 22U & 0x3FU), type},
               layout == Evt2Layout::plain ? 1 : little_endian<std::uint32_t>(record + 4 - word_offset), events);
  }
}

// Each word sets a part of the state, or has events that share the rest.
class Evt3Decoder {
 public:
  void decode(std::uint16_t word, EventStretches& events) {
    enum Type { row, exposure_row, single, vector_base, vector_12, vector_8, time_low, time_high = 8 };
    const int type = word >> 12U;
    const Index value = word & 0xFFFU;
    if (type == time_high) {
      const Index high = clock_.unwrap(value);
      if (high != high_) low_ = 0;
      high_ = high;
    }
    if (high_ == unknown) return;
    const Index time = high_ << 12 | low_;
    if (type == time_low) {
      low_ = value;
    } else if (type == row || type == exposure_row) {
      y_ = type == row ? value & 0x7FF : unknown;
    } else if (type == single && y_ != unknown) {
      events.add({value & 0x7FF, y_, time, value >> 11});
    } else if (type == vector_base) {
      base_x_ = value & 0x7FF;
      base_polarity_ = value >> 11;
    } else if ((type == vector_12 || type == vector_8) && base_x_ != unknown) {
      const int length = type == vector_12 ? 12 : 8;
      if (y_ != unknown) add_row_of({base_x_, y_, time, base_polarity_}, value & ((1 << length) - 1), events);
      base_x_ += length;
    }
  }

 private:
  static constexpr Index unknown = -1;

  WrappingClock clock_{12};
  Index high_ = unknown;
  Index low_ = 0;
  Index y_ = unknown;
  Index base_x_ = unknown;
  Index base_polarity_ = 0;
};

void read_evt3(ByteCursor& cursor, EventStretches& events) {
  require_whole_records(cursor, 2);
  Evt3Decoder decoder;
  while (cursor.left() > 0) decoder.decode(little_endian<std::uint16_t>(cursor.take(2)), events);
}

}  // namespace

void read_raw_events(const InputFile& file, const EventVisitor& visit) {
  ByteCursor cursor(file);
  auto header = read_prophesee_header(cursor);
  // Such as "EVT21;height=320;width=320;endianness=little". Older files have only the key evt.
  const std::string& format = header["format"];
  const std::string encoding = format.empty() ? header["evt"] : format.substr(0, format.find(';'));
  EventStretches events(visit);
  if (encoding == "EVT2" || encoding == "2.0") {
    read_evt2(cursor, Evt2Layout::plain, events);
  } else if (encoding == "EVT21" || encoding == "EVT2.1" || encoding == "2.1") {
    const bool is_little = format.find("endianness=") == std::string::npos
                               ? header["endianness"] == "little"
                               : format.find("endianness=little") != std::string::npos;
    read_evt2(cursor, is_little ? Evt2Layout::mask_first : Evt2Layout::mask_last, events);
  } else if (encoding == "EVT3" || encoding == "3.0") {
    read_evt3(cursor, events);
  } else if (encoding.empty()) {
    refuse_file(file, "does not state its encoding; its header needs a line such as '% evt 2.0' or '% evt 3.0'");
  } else {
    refuse_file(file, fmt::format("has the encoding {}; expected EVT 2.0, 2.1 or 3.0", quote(encoding)));
  }
  events.flush();
}

}  // namespace gsyn
