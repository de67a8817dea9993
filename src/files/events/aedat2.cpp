// AEDAT 2.0 is a header of text lines, and then pairs of an address and a time, each a big-endian word. The chip
// decides what an address means. Its x counts from the right, and its y from the bottom.

#include <fmt/core.h>

#include <array>

#include "core/text.hpp"
#include "files/events/aedat.hpp"
#include "files/events/header_lines.hpp"
#include "files/events/refusals.hpp"
#include "files/events/wrapping_clock.hpp"

namespace gsyn {
namespace {

struct Chip {
  std::string_view name;  // a part of jAER's class for it, in lower case
  Index width;
  Index height;
  bool is_davis;
};

constexpr auto chips = std::to_array<Chip>({{"dvs128", 128, 128, false},
                                            {"tmpdiff128", 128, 128, false},
                                            {"davis128", 128, 128, true},
                                            {"davis208", 208, 192, true},
                                            {"davis240", 240, 180, true},
                                            {"sbret10", 240, 180, true},
                                            {"davis346", 346, 260, true},
                                            {"davi346", 346, 260, true},  // as some exporters spell it
                                            {"davis640", 640, 480, true}});

// The events in four of a DAVIS's rows start with # too. Their fourth byte is 0, as it is after no line but "#\r\n".
bool is_at_comment(ByteCursor& cursor) {
  const std::string_view next = cursor.peek(4);
  return next.starts_with('#') && (!next.ends_with('\0') || next.starts_with("#\r\n"));
}

// Empty where the header names none.
std::string read_chip_name(ByteCursor& cursor) {
  constexpr std::string_view key = "# AEChip: ";
  std::string name;
  for (std::string line; line != "#End Of ASCII Header" && is_at_comment(cursor);) {
    line = take_header_line(cursor);
    if (line.starts_with(key)) name = line.substr(key.size());
  }
  return name;
}

Chip chip_named(const std::string& name, const InputFile& file) {
  if (name.empty()) return chips[0];
  std::string last = name.substr(name.rfind('.') + 1);
  for (char& letter : last) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  for (const Chip& chip : chips) {
    if (last.starts_with(chip.name)) return chip;
  }
  refuse_file(file, fmt::format("is of the chip {}; expected a DVS128, or a DAVIS128, 208, 240, 346 or 640",
                                quote(name.substr(name.rfind('.') + 1))));
}

}  // namespace

void read_aedat2(ByteCursor& cursor, const EventVisitor& visit) {
  constexpr Index record_bytes = 8;
  const std::string chip_name = read_chip_name(cursor);
  const Chip chip = chip_named(chip_name, cursor.file());
  require_whole_records(cursor, record_bytes);
  // Camera frames, the motion sensor and external signals
  const std::uint32_t other_kinds = chip.is_davis ? 0x8000'0400 : 0x8000'8000;
  WrappingClock clock(32);
  EventStretches events(visit);
  while (cursor.left() > 0) {
    const std::uint8_t* record = cursor.take(record_bytes);
    const auto address = big_endian<std::uint32_t>(record);
    if (chip_name.empty() && (address & 0x7FFF'0000U) != 0) {
      refuse_file(cursor.file(),
                  fmt::format("names no chip, and the address at byte {} is no DVS128's; its header needs a "
                              "line such as '# AEChip: Davis346'",
                              cursor.position() - record_bytes));
    }
    if ((address & other_kinds) != 0) continue;
    const Index x = chip.is_davis ? address >> 12U & 0x3FFU : address >> 1U & 0x7FU;
    const Index y = chip.is_davis ? address >> 22U : address >> 8U & 0x7FU;
    const Index is_on = chip.is_davis ? address >> 11U & 1U : ~address & 1U;
    events.add({chip.width - 1 - x, chip.height - 1 - y, clock.unwrap(big_endian<std::uint32_t>(record + 4)), is_on});
  }
  events.flush();
}

}  // namespace gsyn
