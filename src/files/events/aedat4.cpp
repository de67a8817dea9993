// AEDAT 4.0 is a header, packets of several streams, and perhaps an index of those. The header and each packet are
// FlatBuffers that start with their size. A packet may be packed, and follows its stream and its stored size.

#include <fmt/core.h>

#include <map>
#include <optional>

#include "core/error.hpp"
#include "files/events/aedat.hpp"
#include "files/events/refusals.hpp"
#include "files/formats/unpacker.hpp"

namespace gsyn {
namespace {

// The root table of a FlatBuffer, whose fields are checked as they are read. Its InputErrors have no subject.
class RootTable {
 public:
  explicit RootTable(std::span<const std::uint8_t> bytes)
      : bytes_(bytes), table_(at<std::uint32_t>(0)), slots_(table_ - at<std::int32_t>(table_)) {}

  template <class Number>
  Number number(int field, Number fallback) const {
    const std::optional<Index> place = place_of(field);
    return place ? at<Number>(*place) : fallback;
  }

  std::span<const std::uint8_t> structs(int field, Index item_bytes) const {
    const std::optional<Index> place = place_of(field);
    if (!place) return {};
    const Index vector = *place + at<std::uint32_t>(*place);
    return part(vector + 4, at<std::uint32_t>(vector) * item_bytes);
  }

 private:
  std::span<const std::uint8_t> part(Index first, Index count) const {
    if (first < 0 || first + count > std::ssize(bytes_)) throw InputError("is no valid FlatBuffer");
    return bytes_.subspan(first, count);
  }

  template <class Number>
  Number at(Index place) const {
    return little_endian<Number>(part(place, sizeof(Number)).data());
  }

  // After its own size and the table's, the list of slots has each field's offset, or 0 where the field is left out.
  std::optional<Index> place_of(int field) const {
    const Index slot = 4 + 2 * Index{field};
    const Index offset = slot < at<std::uint16_t>(slots_) ? at<std::uint16_t>(slots_ + slot) : 0;
    return offset == 0 ? std::nullopt : std::optional(table_ + offset);
  }

  std::span<const std::uint8_t> bytes_;
  Index table_;
  Index slots_;
};

class Aedat4Reader {
 public:
  Aedat4Reader(ByteCursor& cursor, const EventVisitor& visit)
      : cursor_(cursor), file_bytes_(cursor.position() + cursor.left()), end_(file_bytes_), events_(visit) {}

  void read() {
    read_header();
    while (cursor_.position() < end_) read_packet();
    events_.flush();
  }

 private:
  static constexpr Index longest_buffer = Index{1} << 28;
  static constexpr Index event_bytes = 16;

  [[noreturn]] void fail(const std::string& fault) const { refuse_file(cursor_.file(), fault); }

  template <class Action>
  auto blaming(const char* part, Index position, const Action& action) const {
    try {
      return action();
    } catch (const InputError& error) {
      fail(fmt::format("is damaged: the {} at byte {} {}", part, position, error.what()));
    }
  }

  Index take_size(const char* part, Index position, Index skipped_bytes) {
    const Index room = end_ - cursor_.position() - skipped_bytes - 4;
    if (room < 0) fail(fmt::format("is cut off within the {} at byte {}", part, position));
    const Index size = little_endian<std::uint32_t>(cursor_.take(skipped_bytes + 4) + skipped_bytes);
    if (size > room)
      fail(fmt::format("is cut off: the {} at byte {} needs {} bytes, and {} are left", part, position, size, room));
    if (size > longest_buffer) fail(fmt::format("has a {} of {} bytes; the limit is {}", part, size, longest_buffer));
    return size;
  }

  void read_header() {
    const Index position = cursor_.position();
    const Index size = take_size("header", position, 0);
    const auto [method, index_position] = blaming("header", position, [&] {
      const RootTable header({cursor_.take(size), static_cast<std::size_t>(size)});
      return std::pair(header.number<std::int32_t>(0, 0), header.number<std::int64_t>(1, -1));
    });
    // Each method has a quick level and a high one.
    if (method < 0 || method > 4) fail(fmt::format("has the compression {}; expected none, LZ4 or Zstd", method));
    if (method > 0) unpacker_.emplace(method <= 2 ? Unpacker::Method::lz4 : Unpacker::Method::zstd);
    if (index_position == -1) return;
    if (index_position < cursor_.position()) fail("is damaged: its index of packets lies before them");
    if (index_position > end_)
      fail(fmt::format("is cut off: its packets end at byte {}, and it has {} bytes", index_position, end_));
    end_ = index_position;
  }

  void read_packet() {
    const Index position = cursor_.position();
    const std::string start(cursor_.peek(4));
    const Index size = take_size("packet", position, 4);
    const auto stream = little_endian<std::int32_t>(reinterpret_cast<const std::uint8_t*>(start.data()));
    if (const auto known = holds_events_.find(stream); known != holds_events_.end() && !known->second)
      return cursor_.skip(size);
    const auto records = blaming("packet", position, [&] {
      return records_of(stream, {cursor_.take(size), static_cast<std::size_t>(size)});
    });
    limit_unpacked_events(cursor_.file(), file_bytes_, unpacked_bytes_ / event_bytes);
    if (records.empty()) return;
    if (camera_.value_or(stream) != stream)
      fail(fmt::format("has events in the streams {} and {}; expected one camera", *camera_, stream));
    camera_ = stream;
    for (std::size_t first = 0; first < records.size(); first += event_bytes) {
      const std::uint8_t* record = &records[first];
      events_.add({little_endian<std::int16_t>(record + 8), little_endian<std::int16_t>(record + 10),
                   little_endian<std::int64_t>(record), record[12]});
    }
  }

  // A stream's first packet tells its type, which spares a parser for the header's XML.
  std::span<const std::uint8_t> records_of(std::int32_t stream, std::span<const std::uint8_t> bytes) {
    if (unpacker_) bytes = unpacker_->unpack(bytes, longest_buffer);
    unpacked_bytes_ += std::ssize(bytes);
    if (bytes.size() < 12 || little_endian<std::uint32_t>(bytes.data()) > bytes.size() - 4)
      throw InputError("is shorter than it states");
    const bool is_events = std::ranges::equal(bytes.subspan(8, 4), std::string_view("EVTS"));
    if (holds_events_.emplace(stream, is_events).first->second != is_events)
      throw InputError("has another type than its stream");
    return is_events ? RootTable(bytes.subspan(4)).structs(0, event_bytes) : std::span<const std::uint8_t>();
  }

  ByteCursor& cursor_;
  Index file_bytes_;
  Index end_;  // of the packets
  Index unpacked_bytes_ = 0;
  std::optional<Unpacker> unpacker_;
  std::map<std::int32_t, bool> holds_events_;  // by stream
  std::optional<std::int32_t> camera_;
  EventStretches events_;
};

}  // namespace

void read_aedat4(ByteCursor& cursor, const EventVisitor& visit) { Aedat4Reader(cursor, visit).read(); }

}  // namespace gsyn
