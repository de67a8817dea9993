#include "files/params/overrides.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "files/params/yaml.hpp"

namespace gsyn {
namespace {

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

// A name may hold dots, so the longest existing key wins over the text up to the first dot.
std::string_view first_key(const Value& map, std::string_view path) {
  std::string_view key = path.substr(0, path.find('.'));
  for (const Entry& entry : map.entries) {
    const std::size_t length = entry.key.size();
    const bool matches = path.starts_with(entry.key) && (path.size() == length || path[length] == '.');
    if (matches && length > key.size()) key = path.substr(0, length);
  }
  return key;
}

void mark_as_override(Value& value) {
  value.overrides = true;
  for (Value& item : value.items) mark_as_override(item);
  for (Entry& entry : value.entries) mark_as_override(entry.value);
}

}  // namespace

void apply_override(Value& root, std::string_view assignment, const SourceLocation& location) {
  const std::size_t equals = assignment.find('=');
  if (equals == std::string_view::npos || trimmed(assignment.substr(equals + 1)).empty()) {
    throw InputError(location, "expected KEY=VALUE, such as layers.conv1.tau=4");
  }
  Value value = parse_yaml(std::string(assignment.substr(equals + 1)), location, false);
  if (value.is(Value::Kind::scalar) && assignment.find(" #", equals) != std::string_view::npos &&
      value.text.find('#') == std::string::npos)
    throw InputError(location, "YAML would take ' #' for the start of a comment; put the value in double quotes");
  mark_as_override(value);
  set_key(root, key_of(assignment), value, location);
}

std::string_view key_of(std::string_view assignment) { return trimmed(assignment.substr(0, assignment.find('='))); }

void set_key(Value& root, std::string_view path, const Value& value, const SourceLocation& location) {
  if (std::count(path.begin(), path.end(), '.') >= yaml_limits::nesting) {
    throw InputError(location, fmt::format("the nesting is deeper than the limit of {} levels", yaml_limits::nesting));
  }
  Value* map = &root;
  for (std::string parent = "the file";;) {
    if (map->is(Value::Kind::nothing)) map->kind = Value::Kind::map;
    if (!map->is(Value::Kind::map)) {
      throw InputError(location, fmt::format("{} is {}, which has no keys; set it whole", parent, map->description()));
    }
    const std::string key(first_key(*map, path));
    if (key.empty()) throw InputError(location, "found an empty key; expected KEY=VALUE, such as layers.conv1.tau=4");
    Value* existing = map->find(key);
    if (existing == nullptr && value.is(Value::Kind::nothing)) {
      std::vector<std::string> keys;
      keys.reserve(map->entries.size());
      for (const Entry& entry : map->entries) keys.push_back(entry.key);
      throw InputError(location, fmt::format("there is no {} to remove; {}", quote(key), expected_one_of(key, keys)));
    }
    if (key.size() == path.size()) {
      if (!value.is(Value::Kind::nothing)) return void(map->set(key, value));
      return map->erase(key);
    }
    map = existing != nullptr ? existing : &map->set(key, Value::map(location));
    path.remove_prefix(key.size() + 1);
    parent = quote(key);
  }
}

}  // namespace gsyn
