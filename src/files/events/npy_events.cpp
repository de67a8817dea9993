#include <fmt/format.h>

#include <array>
#include <bit>
#include <cstring>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/events/byte_cursor.hpp"
#include "files/events/readers.hpp"
#include "files/formats/npy_header.hpp"

namespace gsyn {
namespace {

using EventMember = Index CameraEvent::*;
using CopyField = void (*)(const std::uint8_t* first, Index record_bytes, std::span<CameraEvent>, EventMember);

template <class Integer, bool swapped>
void copy_field(const std::uint8_t* first, Index record_bytes, std::span<CameraEvent> events, EventMember member) {
  for (CameraEvent& event : events) {
    std::array<std::uint8_t, sizeof(Integer)> bytes{};
    std::memcpy(bytes.data(), first, bytes.size());
    if constexpr (swapped) std::ranges::reverse(bytes);
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): it is a number
    event.*member = std::bit_cast<Integer>(bytes);
    first += record_bytes;
  }
}

template <class Integer>
CopyField copier_in_order(const NpyField& field) {
  return field.swapped ? copy_field<Integer, true> : copy_field<Integer, false>;
}

// Null for any type but an integer or a boolean.
CopyField copier_of(const NpyField& field) {
  if (field.type == "b1" || field.type == "u1") return copy_field<std::uint8_t, false>;
  if (field.type == "i1") return copy_field<std::int8_t, false>;
  if (field.type == "u2") return copier_in_order<std::uint16_t>(field);
  if (field.type == "i2") return copier_in_order<std::int16_t>(field);
  if (field.type == "u4") return copier_in_order<std::uint32_t>(field);
  if (field.type == "i4") return copier_in_order<std::int32_t>(field);
  return field.type == "u8" || field.type == "i8" ? copier_in_order<std::int64_t>(field) : nullptr;
}

struct EventColumn {
  NpyField field;
  EventMember member;
  CopyField copy;
};

EventColumn find_column(const NpyHeader& header, const std::string& file, const char* name, EventMember member) {
  const auto field = std::ranges::find(header.fields, name, &NpyField::name);
  if (field == header.fields.end()) {
    throw InputError(fmt::format("{} has no field '{}', only {}; expected x, y, t and p", file, name,
                                 quote(fmt::format("{}", fmt::join(names_of(header.fields), ", ")))));
  }
  const CopyField copy = copier_of(*field);
  if (copy == nullptr)
    throw InputError(fmt::format("{} has a field '{}' of type {}; expected integers", file, name, quote(field->type)));
  return {*field, member, copy};
}

// Such a value was copied as a negative one.
void refuse_beyond_63_bits(const EventColumn& column, std::span<const CameraEvent> events, Index first,
                           const std::string& file) {
  for (Index i = 0; i < std::ssize(events); ++i) {
    if (events[i].*column.member >= 0) continue;
    throw InputError(fmt::format("{}: event {} has {} = {}; expected less than 2^63", file, first + i,
                                 column.field.name, static_cast<std::uint64_t>(events[i].*column.member)));
  }
}

}  // namespace

void read_npy_events(const InputFile& file, const EventVisitor& visit) {
  constexpr Index most_bytes_at_once = Index{1} << 16;
  const std::string name = quote(file.path().string());
  const NpyHeader header = read_npy_records_header(file);
  const std::array columns{
      find_column(header, name, "x", &CameraEvent::x), find_column(header, name, "y", &CameraEvent::y),
      find_column(header, name, "t", &CameraEvent::t), find_column(header, name, "p", &CameraEvent::p)};
  if (header.shape.size() != 1)
    throw InputError(fmt::format("{} has shape {}, expected [events]", name, format_list(header.shape)));

  ByteCursor cursor(file);
  cursor.skip(header.data_offset);
  std::vector<CameraEvent> stretch(std::clamp<Index>(most_bytes_at_once / header.item_bytes, 1, events_at_once));
  for (Index first = 0; first < header.shape[0]; first += std::ssize(stretch)) {
    const std::span events = std::span(stretch).first(std::min(std::ssize(stretch), header.shape[0] - first));
    const std::uint8_t* records = cursor.take(std::ssize(events) * header.item_bytes);
    for (const EventColumn& column : columns) {
      column.copy(records + column.field.offset, header.item_bytes, events, column.member);
      if (column.field.type == "u8") refuse_beyond_63_bits(column, events, first, name);
    }
    visit(events);
  }
}

}  // namespace gsyn
