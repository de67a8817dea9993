// AEDAT 3.1 is a header of text lines, and then packets that each hold one type of event. Numbers are little-endian.

#include <fmt/core.h>

#include <optional>

#include "core/text.hpp"
#include "files/events/aedat.hpp"
#include "files/events/header_lines.hpp"
#include "files/events/refusals.hpp"

namespace gsyn {
namespace {

std::uint32_t word_at(const std::uint8_t* bytes) { return little_endian<std::uint32_t>(bytes); }
Index signed_at(const std::uint8_t* bytes) { return static_cast<std::int32_t>(word_at(bytes)); }

struct Packet {
  static constexpr Index header_bytes = 28;
  enum Type { special = 0, polarity = 1 };

  Index position;
  Index type;
  Index source;
  Index event_bytes;
  Index time_offset;
  Index overflows;  ///< of the 31 bits of time in an event
  Index capacity;
  Index count;
};

class Aedat3Reader {
 public:
  Aedat3Reader(ByteCursor& cursor, const EventVisitor& visit) : visit_(visit), cursor_(cursor) {}

  void read() {
    read_header();
    while (cursor_.left() > 0) {
      const Packet packet = next_packet();
      const Index end = cursor_.position() + packet.capacity * packet.event_bytes;
      if (packet.type == Packet::polarity) read_polarities(packet);
      if (packet.type == Packet::special) read_specials(packet);
      cursor_.skip(end - cursor_.position());
    }
  }

 private:
  // Both types that are read have a word of data, whose lowest bit marks it as valid, and a word of time.
  static constexpr Index event_bytes = 8;

  [[noreturn]] void fail(const std::string& fault) const { refuse_file(cursor_.file(), fault); }

  [[noreturn]] void damaged(const Packet& packet, const std::string& what) const {
    fail(fmt::format("is damaged: the packet at byte {} has {}", packet.position, what));
  }

  void read_header() {
    constexpr std::string_view format_key = "#Format: ";
    for (std::string line; line != "#!END-HEADER";) {
      if (cursor_.left() > 0 && cursor_.peek(1) != "#") fail("is damaged: its header lacks the line #!END-HEADER");
      line = take_header_line(cursor_);
      if (line.starts_with(format_key) && line.substr(format_key.size()) != "RAW")
        fail(fmt::format("has the format {}; expected RAW", quote(line.substr(format_key.size()))));
    }
  }

  Packet next_packet() {
    const Index position = cursor_.position();
    if (cursor_.left() < Packet::header_bytes)
      fail(fmt::format("is cut off within the header of the packet at byte {}", position));
    const std::uint8_t* bytes = cursor_.take(Packet::header_bytes);
    const Packet packet{.position = position,
                        .type = static_cast<std::int16_t>(word_at(bytes)),
                        .source = word_at(bytes) >> 16U,
                        .event_bytes = signed_at(bytes + 4),
                        .time_offset = signed_at(bytes + 8),
                        .overflows = signed_at(bytes + 12),
                        .capacity = signed_at(bytes + 16),
                        .count = signed_at(bytes + 20)};
    if (packet.type < 0 || packet.overflows < 0) damaged(packet, "a negative type or time");
    if (packet.event_bytes < 1 || packet.count < 0 || packet.count > packet.capacity) {
      damaged(packet,
              fmt::format("{} events of {} bytes, and room for {}", packet.count, packet.event_bytes, packet.capacity));
    }
    if (packet.type <= Packet::polarity && (packet.event_bytes != event_bytes || packet.time_offset != 4)) {
      damaged(packet, fmt::format("events of {} bytes with their time at byte {}; expected 8 and 4", packet.event_bytes,
                                  packet.time_offset));
    }
    if (const Index needed = packet.capacity * packet.event_bytes; needed > cursor_.left()) {
      fail(fmt::format("is cut off: the packet at byte {} needs {} bytes, and {} are left", position, needed,
                       cursor_.left()));
    }
    return packet;
  }

  void read_polarities(const Packet& packet) {
    for (Index done = 0; done < packet.count; done += events_at_once) {
      const Index records = std::min(events_at_once, packet.count - done);
      const std::uint8_t* record = cursor_.take(records * event_bytes);
      const Index overflowed = packet.overflows << 31;
      std::size_t count = 0;
      for (Index i = 0; i < records; ++i, record += event_bytes) {
        const std::uint32_t data = word_at(record);
        const Index time = signed_at(record + 4);
        if ((data & 1U) == 0) continue;
        if (time < 0) damaged(packet, "an event with a negative time");
        events_[count++] = {data >> 17U, data >> 2U & 0x7FFFU, overflowed + time, data >> 1U & 1U};
      }
      if (count == 0) continue;
      require_one_recording(packet);
      visit_(std::span(events_).first(count));
    }
  }

  // Events of two cameras, or from either side of a reset, would be laid on top of each other.
  void require_one_recording(const Packet& packet) {
    if (reset_position_) {
      fail(fmt::format("resets its clock between events, in the packet at byte {}; expected one unbroken recording",
                       *reset_position_));
    }
    if (camera_.value_or(packet.source) != packet.source)
      fail(fmt::format("has events of the sources {} and {}; expected one camera", *camera_, packet.source));
    camera_ = packet.source;
  }

  void read_specials(const Packet& packet) {
    constexpr std::uint8_t valid_clock_reset = 1U << 1U | 1U;
    for (Index i = 0; i < packet.count; ++i) {
      if (*cursor_.take(event_bytes) == valid_clock_reset && camera_ == packet.source)
        reset_position_ = packet.position;
    }
  }

  const EventVisitor& visit_;
  ByteCursor& cursor_;
  std::vector<CameraEvent> events_ = std::vector<CameraEvent>(events_at_once);
  std::optional<Index> camera_;  // set by the first event
  std::optional<Index> reset_position_;
};

}  // namespace

void read_aedat3(ByteCursor& cursor, const EventVisitor& visit) { Aedat3Reader(cursor, visit).read(); }

}  // namespace gsyn
