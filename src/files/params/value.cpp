#include "files/params/value.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "core/text.hpp"

namespace gsyn {
namespace {

template <class Number>
std::optional<Number> parse(const Value& value) {
  if (!value.is(Value::Kind::scalar)) return std::nullopt;
  const std::string& text = value.text;
  const auto digit_at = [&text](std::size_t i) { return i < text.size() && text[i] >= '0' && text[i] <= '9'; };
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool separator = text[i] == '_' && digit_at(i - 1) && digit_at(i + 1);
    const bool leading_plus = i == 0 && text[0] == '+' && !text.starts_with("+-");
    if (!separator && !leading_plus) plain += text[i];
  }
  Number number{};
  const auto parsed = std::from_chars(plain.data(), plain.data() + plain.size(), number);
  if (parsed.ec != std::errc() || parsed.ptr != plain.data() + plain.size()) return std::nullopt;
  return number;
}

}  // namespace

Value::Value() = default;

Value::Value(Kind what, SourceLocation where, std::string scalar_text)
    : kind(what), location(std::move(where)), text(std::move(scalar_text)) {}

Value Value::scalar(std::string text, SourceLocation location) {
  return Value{Kind::scalar, std::move(location), std::move(text)};
}

Value Value::list(std::span<const Index> numbers) {
  Value value{Kind::list};
  for (const Index number : numbers) value.items.push_back(scalar(std::to_string(number)));
  return value;
}

Value Value::map(SourceLocation location) { return Value{Kind::map, std::move(location)}; }

const Entry* Value::entry(std::string_view key) const {
  const auto found = std::find_if(entries.begin(), entries.end(), [key](const Entry& e) { return e.key == key; });
  return found == entries.end() ? nullptr : &*found;
}

Value* Value::find(std::string_view key) {
  const Entry* found = entry(key);
  return found == nullptr ? nullptr : &entries[found - entries.data()].value;
}

Value& Value::set(const std::string& key, Value value) {
  if (Value* existing = find(key)) return *existing = std::move(value);
  const SourceLocation key_location = value.location;
  entries.push_back({key, key_location, std::move(value)});
  return entries.back().value;
}

void Value::erase(std::string_view key) {
  std::erase_if(entries, [key](const Entry& other) { return other.key == key; });
}

std::optional<Index> Value::integer() const {
  if (const auto exact = parse<Index>(*this)) return exact;
  const auto real = number();
  if (!real || *real != std::floor(*real) || std::abs(*real) > 0x1p53) return std::nullopt;
  return static_cast<Index>(*real);
}

std::optional<double> Value::number() const {
  const auto real = parse<double>(*this);
  return real && std::isfinite(*real) ? real : std::nullopt;
}

std::optional<bool> Value::boolean() const {
  std::string word = text;
  std::transform(word.begin(), word.end(), word.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return std::nullopt;
}

// The lines of the text are looked for in turn, since YAML takes off quotes and indentation.
SourceLocation Value::location_of(std::size_t offset) const {
  if (!document) return location;
  const std::string_view all = *document;
  std::size_t at = 0;
  for (Index line = 1; line < location.line && at != std::string::npos; ++line) {
    at = all.find('\n', at);
    if (at != std::string::npos) ++at;
  }
  if (at == std::string::npos) return location;
  const std::size_t first = at += location.column - 1;
  for (std::size_t start = 0;;) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    at = all.find(std::string_view(text).substr(start, end - start), at);
    if (at == std::string::npos) return location;
    if (offset <= end || end == text.size()) {
      at += std::min(offset, end) - start;
      const std::size_t line_start = at == 0 ? 0 : all.rfind('\n', at - 1) + 1;
      return location.at(location.line + std::count(all.begin() + first, all.begin() + at, '\n'),
                         static_cast<Index>(at - line_start) + 1);
    }
    at += end - start;
    start = end + 1;
  }
}

std::string Value::description() const {
  if (is(Kind::scalar)) return quote(text);
  if (is(Kind::list)) return fmt::format("a list of {}", items.size());
  return is(Kind::map) ? "a mapping" : "nothing";
}

std::map<std::string, std::shared_ptr<const HeldArray>> held_arrays(const Value& root) {
  std::map<std::string, std::shared_ptr<const HeldArray>> arrays;
  if (root.array) arrays.emplace(root.text, root.array);
  for (const Value& item : root.items) arrays.merge(held_arrays(item));
  for (const Entry& entry : root.entries) arrays.merge(held_arrays(entry.value));
  return arrays;
}

}  // namespace gsyn
