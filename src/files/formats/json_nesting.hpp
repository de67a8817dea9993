#pragma once

#include <string_view>

namespace gsyn {

/// Whether JSON nests deeper than 64 levels. A parser would first build a node for each of them.
inline bool nests_too_deeply(std::string_view json) {
  int depth = 0;
  bool in_text = false;
  for (std::size_t at = 0; at < json.size() && depth <= 64; ++at) {
    if (json[at] == '"') in_text = !in_text;
    if (in_text && json[at] == '\\') ++at;
    if (in_text) continue;
    if (json[at] == '[' || json[at] == '{') ++depth;
    if (depth > 0 && (json[at] == ']' || json[at] == '}')) --depth;
  }
  return depth > 64;
}

}  // namespace gsyn
