#include <fmt/core.h>

#include "core/text.hpp"
#include "files/events/event_column.hpp"
#include "files/events/readers.hpp"
#include "files/events/refusals.hpp"
#include "files/formats/byte_cursor.hpp"

namespace gsyn {
namespace {

std::vector<NpyField> fields_of_records(const InputFile& file, const NpyHeader& header, const ArrayLayout& layout) {
  if (!layout.columns.empty()) refuse_file(file, "has named fields; remove the key columns, which is for plain arrays");
  if (header.shape.size() != 1)
    refuse_file(file, fmt::format("has shape {}, expected [events]", format_list(header.shape)));
  return header.fields;
}

// The offsets are those within a row in C order.
std::vector<NpyField> fields_of_rows(const InputFile& file, const NpyHeader& header, const ArrayLayout& layout) {
  const std::string shape = format_list(header.shape);
  if (header.shape.size() != 2)
    refuse_file(file,
                fmt::format("holds a plain array of shape {}; expected [events, columns], or named fields", shape));
  if (layout.columns.empty()) {
    refuse_file(
        file, fmt::format("holds a plain array of shape {}; name its columns with a key such as columns: xytp", shape));
  }
  if (header.shape[1] != std::ssize(layout.columns)) {
    refuse_file(file, fmt::format("has shape {}, expected [events, {}] for the columns {}", shape,
                                  layout.columns.size(), layout.columns));
  }
  std::vector<NpyField> fields;
  for (const char letter : layout.columns) {
    fields.push_back(as_field(header, {letter}));
    fields.back().offset = (std::ssize(fields) - 1) * header.item_bytes;
  }
  return fields;
}

}  // namespace

void read_npy_events(const InputFile& file, const EventVisitor& visit, const ArrayLayout& layout) {
  constexpr Index most_bytes_at_once = Index{1} << 16;
  const std::string name = quote(file.path().string());
  const NpyHeader header = read_npy_header(file, NpyItems::numbers_or_records);
  const bool is_plain = header.kind != 'V';
  const auto fields = is_plain ? fields_of_rows(file, header, layout) : fields_of_records(file, header, layout);
  std::vector<EventColumn> columns;
  for (const auto& [letter, field] : EventColumn::find(fields, layout, name))
    columns.emplace_back(letter, field, layout, name);

  // In Fortran order, one column lies after another.
  const bool lie_apart = is_plain && header.fortran_order;
  const Index count = header.shape[0];
  const Index stride = is_plain && !lie_apart ? header.shape[1] * header.item_bytes : header.item_bytes;
  std::vector cursors(lie_apart ? columns.size() : 1, ByteCursor(file));
  for (std::size_t i = 0; i < cursors.size(); ++i)
    cursors[i].skip(header.data_offset + (lie_apart ? columns[i].field().offset * count : 0));
  std::vector<CameraEvent> stretch(std::clamp<Index>(most_bytes_at_once / stride, 1, events_at_once));
  for (Index first = 0; first < count; first += std::ssize(stretch)) {
    const std::span events = std::span(stretch).first(std::min(std::ssize(stretch), count - first));
    const Index bytes = std::ssize(events) * stride;
    const std::uint8_t* records = lie_apart ? nullptr : cursors[0].take(bytes);
    for (std::size_t i = 0; i < columns.size(); ++i)
      columns[i].fill(lie_apart ? cursors[i].take(bytes) : records + columns[i].field().offset, stride, events);
    visit(events);
  }
}

}  // namespace gsyn
