#include "model/typed_params.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gsyn {

std::size_t select_type(const Value& map, const std::vector<std::string>& types, const std::string& subject,
                        const SourceLocation& location) {
  if (!map.is(Value::Kind::map)) {
    throw InputError(map.location,
                     fmt::format("{}: found {}, expected a mapping with a 'type'", subject, map.description()));
  }
  const Entry* given = map.entry("type");
  if (given == nullptr) {
    const std::vector<std::string> wanted{"type"};
    for (const Entry& entry : map.entries) {
      if (nearest_name(entry.key, wanted) != nullptr) {
        throw InputError(entry.location, subject + ": " + unknown_key_message(entry, wanted));
      }
    }
    throw InputError(location,
                     fmt::format("{}: the key 'type' is missing; expected {}", subject, format_choices(types)));
  }
  const Value& type = given->value;
  const auto found = std::find(types.begin(), types.end(), type.text);
  if (found == types.end()) {
    const std::string problem = type.is(Value::Kind::scalar) ? "unknown type " : "type: found ";
    throw InputError(type.location, fmt::format("{}: {}{}; {}", subject, problem, type.description(),
                                                expected_one_of(type.text, types)));
  }
  return found - types.begin();
}

}  // namespace gsyn
