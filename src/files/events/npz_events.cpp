#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "files/events/event_column.hpp"
#include "files/events/readers.hpp"
#include "files/events/refusals.hpp"
#include "files/formats/npz_array.hpp"

namespace gsyn {

void read_npz_events(const InputFile& file, const EventVisitor& visit, const ArrayLayout& layout) {
  const std::string subject = quote(file.path().string());
  const std::vector<std::string> names = NpzArray::names_in(file);
  if (std::ranges::count(names, "frames") > 0 && std::ranges::count(names, "x") == 0)
    refuse_file(file, "holds frames, and no events; remove the keys bin_width and split_by");
  std::vector<NpyField> fields;
  fields.reserve(names.size());
  for (const std::string& name : names) fields.push_back({name, ""});

  std::vector<NpzArray> arrays;
  std::vector<EventColumn> columns;
  for (const auto& [letter, field] : EventColumn::find(fields, layout, subject)) {
    const NpyHeader& header = arrays.emplace_back(file, field.name).header();
    if (header.shape.size() != 1 || header.shape != arrays[0].header().shape) {
      refuse_file(file, fmt::format("has an array {} of shape {}; expected [events], the same for all",
                                    quote(field.name), format_list(header.shape)));
    }
    columns.emplace_back(letter, as_field(header, field.name), layout, subject);
  }
  const Index count = arrays[0].header().shape[0];
  limit_unpacked_events(file, file.size(), count);

  std::vector<CameraEvent> stretch(events_at_once);
  for (Index first = 0; first < count; first += events_at_once) {
    const std::span events = std::span(stretch).first(std::min(events_at_once, count - first));
    for (std::size_t i = 0; i < columns.size(); ++i)
      columns[i].fill(arrays[i].take(std::ssize(events)), arrays[i].header().item_bytes, events);
    visit(events);
  }
  for (NpzArray& array : arrays) array.finish();
}

}  // namespace gsyn
