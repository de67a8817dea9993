#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <type_traits>

#include "files/params/value.hpp"

namespace gsyn {

inline Value value_of(Value value) { return value; }
inline Value value_of(std::string text) { return Value::scalar(std::move(text)); }

template <class Number>
requires std::is_arithmetic_v<Number> Value value_of(Number number) { return Value::scalar(fmt::format("{}", number)); }

template <class Item>
Value value_of(const std::vector<Item>& items) {
  Value list(Value::Kind::list);
  for (const Item& item : items) list.items.push_back(value_of(item));
  return list;
}

/// One item, unless they differ.
template <class Item>
Value one_or_all(const std::vector<Item>& items) {
  return std::ranges::count(items, items.front()) == std::ssize(items) ? value_of(items.front()) : value_of(items);
}

/// A mapping of gsyn's params under construction. Messages about it point to the place that it came from.
class Mapping {
 public:
  explicit Mapping(const SourceLocation& location) : value_(Value::map(location)) {}

  template <class T>
  Mapping& set(const std::string& key, const T& value) {
    put_at(value_.set(key, value_of(value)), value_.location);
    return *this;
  }
  /// Leaves out what gsyn assumes anyway.
  template <class T>
  Mapping& set_unless(const std::string& key, const T& value, const std::type_identity_t<T>& usual) {
    return value == usual ? *this : set(key, value);
  }
  void erase(std::string_view key) { value_.erase(key); }
  /// For a name that is known to be new.
  void add(const std::string& name, const Mapping& part) {
    value_.entries.push_back({name, part.value_.location, part.value_});
  }

  void append(const Mapping& more) {
    value_.entries.insert(value_.entries.end(), more.value_.entries.begin(), more.value_.entries.end());
  }

  const Value& value() const { return value_; }

 private:
  static void put_at(Value& value, const SourceLocation& location) {
    if (!value.location.source) value.location = location;
    for (Value& item : value.items) put_at(item, location);
    for (Entry& entry : value.entries) {
      put_at(entry.value, location);
      if (!entry.location.source) entry.location = entry.value.location;
    }
  }

  Value value_;
};

}  // namespace gsyn
