#include "files/events/event_column.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

// A column's letter comes first. The others are the names that the cameras' makers use.
const std::array<std::vector<std::string>, 4>& column_names() {
  static const std::array<std::vector<std::string>, 4> names{
      {{"x"}, {"y"}, {"t", "ts", "timestamp"}, {"p", "on", "polarity"}}};
  return names;
}

const NpyField* field_with_one_of(const std::vector<std::string>& names, const std::vector<NpyField>& fields) {
  for (const std::string& name : names) {
    for (const NpyField& field : fields) {
      if (field.name == name || field.title == name) return &field;
    }
  }
  return nullptr;
}

}  // namespace

std::vector<std::pair<char, NpyField>> EventColumn::find(const std::vector<NpyField>& fields, const ArrayLayout& layout,
                                                         const std::string& subject) {
  std::vector<std::pair<char, NpyField>> found;
  for (const std::vector<std::string>& names : column_names()) {
    const char letter = names[0][0];
    if (const NpyField* field = field_with_one_of(names, fields)) {
      found.emplace_back(letter, *field);
    } else if ((letter != 'y' || layout.needs_y) && (letter != 'p' || layout.needs_p)) {
      throw InputError(fmt::format("{} has no field '{}', only {}; {}", subject, letter,
                                   quote(fmt::format("{}", fmt::join(names_of(fields), ", "))),
                                   letter == 'y'   ? "events without y need a layer of one row, such as shape: [700]"
                                   : letter == 'p' ? "events without p need a layer with 1 feature"
                                                   : "expected x and t"));
    }
  }
  return found;
}

EventColumn::EventColumn(char letter, NpyField field, const ArrayLayout& layout, std::string subject)
    : letter_(letter),
      member_(std::array{&CameraEvent::x, &CameraEvent::y, &CameraEvent::t, &CameraEvent::p}.at(
          std::string_view("xytp").find(letter))),
      field_(std::move(field)),
      numbers_(StoredNumbers::of(field_)),
      factor_(letter == 't' ? layout.microseconds : std::nullopt),
      subject_(std::move(subject)) {
  if (numbers_.to_reals != nullptr) return;
  throw InputError(fmt::format("{} has a field {} of type {}; expected integers or floats", subject_,
                               quote(field_.name), quote(field_.type)));
}

void EventColumn::fill(const std::uint8_t* first, Index stride, std::span<CameraEvent> events) {
  const Index count = std::ssize(events);
  if (numbers_.to_events == nullptr) {
    reals_.resize(count);
    numbers_.to_reals(first, stride, reals_);
    for (Index i = 0; i < count; ++i) events[i].*member_ = rounded(reals_[i], filled_ + i);
  } else {
    numbers_.to_events(first, stride, events, member_);
    if (factor_ || field_.type == "u8") {
      for (Index i = 0; i < count; ++i) events[i].*member_ = scaled(events[i].*member_, filled_ + i);
    }
  }
  filled_ += count;
}

Index EventColumn::scaled(Index value, Index number) const {
  if (value < 0 && field_.type[0] == 'u')
    refuse(number, std::to_string(static_cast<std::uint64_t>(value)), "less than 2^63");
  Index product = 0;
  if (__builtin_mul_overflow(value, factor_.value_or(1), &product))
    refuse(number, std::to_string(value), "less than 2^63 microseconds; check time_unit");
  return product;
}

Index EventColumn::rounded(double value, Index number) const {
  const double product = value * static_cast<double>(factor_.value_or(1));
  if (!(std::abs(product) < 0x1p63)) refuse(number, fmt::format("{}", value), "a finite number under 2^63");
  const Index whole = static_cast<Index>(product);
  if (static_cast<double>(whole) == product) return whole;
  if (!factor_) {
    refuse(number, fmt::format("{}", value),
           letter_ == 't' ? "a whole number, or the key time_unit: s, ms or us" : "a whole number");
  }
  // In float64, 1.001 ms is a little less than 1,001 microseconds.
  const double nearest = std::rint(product);
  return static_cast<Index>(std::abs(product - nearest) <= 0x1p-51 * std::abs(product) ? nearest : std::floor(product));
}

void EventColumn::refuse(Index number, const std::string& value, const char* expected) const {
  throw InputError(fmt::format("{}: event {} has {} = {}; expected {}", subject_, number, letter_, value, expected));
}

}  // namespace gsyn
