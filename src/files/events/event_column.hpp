#pragma once

#include "files/events/array_layout.hpp"
#include "files/events/event.hpp"
#include "files/events/stored_numbers.hpp"

namespace gsyn {

/// Fills one of x, y, t and p of a recording's events from an array's numbers.
class EventColumn {
 public:
  /// `subject` starts each message.
  EventColumn(char letter, NpyField field, const ArrayLayout& layout, std::string subject);

  /// The columns among these fields, by their names or titles. Throws InputError if one is missing that is needed.
  static std::vector<std::pair<char, NpyField>> find(const std::vector<NpyField>& fields, const ArrayLayout& layout,
                                                     const std::string& subject);

  const NpyField& field() const { return field_; }
  /// Fills the next stretch.
  void fill(const std::uint8_t* first, Index stride, std::span<CameraEvent> events);

 private:
  Index scaled(Index value, Index number) const;
  Index rounded(double value, Index number) const;
  [[noreturn]] void refuse(Index number, const std::string& value, const char* expected) const;

  char letter_;
  Index CameraEvent::*member_;
  NpyField field_;
  StoredNumbers numbers_;
  std::optional<Index> factor_;
  std::string subject_;
  Index filled_ = 0;
  std::vector<double> reals_;
};

}  // namespace gsyn
