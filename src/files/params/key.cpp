#include "files/params/key.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

namespace gsyn {

Key Key::integer(std::string name, std::string doc, Index least, Index most) {
  Key key{std::move(name), std::move(doc), fmt::format("a whole number from {} to {}", least, most), Kind::integer};
  key.least_integer = least;
  key.most_integer = most;
  return key;
}

Key Key::number(std::string name, std::string doc) {
  return {std::move(name), std::move(doc), "a number", Kind::number};
}

Key Key::boolean(std::string name, std::string doc) {
  return {std::move(name), std::move(doc), "true or false", Kind::boolean};
}

Key Key::choice(std::string name, std::string doc, std::vector<std::string> choices) {
  Key key{std::move(name), std::move(doc), format_choices(choices), Kind::choice};
  key.choices = std::move(choices);
  return key;
}

Key Key::text(std::string name, std::string doc, std::string expectation) {
  return {std::move(name), std::move(doc), std::move(expectation), Kind::text};
}

Key Key::custom(std::string name, std::string doc, std::string expectation, std::vector<std::string> words) {
  Key key{std::move(name), std::move(doc), std::move(expectation), Kind::custom};
  key.choices = std::move(words);
  return key;
}

Key Key::positive() const {
  Key key = *this;
  key.least_number = std::numeric_limits<float>::min();
  key.expectation = "a number above 0";
  return key;
}

Key Key::non_negative() const {
  Key key = *this;
  key.least_number = 0;
  key.expectation = "a number of 0 or more";
  return key;
}

Key Key::fraction() const {
  Key key = non_negative();
  key.most_number = std::nextafter(1.0F, 0.0F);
  key.expectation = "a number of 0 or more, below 1";
  return key;
}

Key Key::or_array() const {
  Key key = *this;
  key.takes_array = true;
  key.expectation += ", or a list, distribution or .npy file";
  return key;
}

Key Key::fallback(std::string text) const {
  Key key = optional(std::move(text));
  key.has_fallback = true;
  return key;
}

Key Key::optional(std::string meaning) const {
  Key key = *this;
  key.default_text = std::move(meaning);
  return key;
}

bool Key::accepts(const Value& value) const {
  switch (kind) {
    case Kind::integer:
      return value.integer() && *value.integer() >= least_integer && *value.integer() <= most_integer;
    case Kind::number:
      if (takes_array && (value.text.ends_with(".npy") || value.is(Value::Kind::list) || value.is(Value::Kind::map)))
        return true;
      return value.number() && *value.number() >= least_number && *value.number() <= most_number;
    case Kind::boolean:
      return value.boolean().has_value();
    case Kind::choice:
      return std::find(choices.begin(), choices.end(), value.text) != choices.end();
    case Kind::text:
      return !value.text.empty();
    case Kind::custom:
      break;
  }
  return !value.is(Value::Kind::nothing);
}

}  // namespace gsyn
