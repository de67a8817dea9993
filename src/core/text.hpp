#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/index.hpp"

namespace gsyn {

/// Users' text in quotes for a message: control characters are escaped, and a long text is cut.
std::string quote(std::string_view text);

/// "[28, 28, 1]"
std::string format_list(std::span<const Index> numbers);

/// "1.5 MB"
std::string format_size(double bytes);

/// "1500000 bytes (1.5 MB)"
std::string format_bytes(double bytes);

/// "a, b or c"
std::string format_choices(const std::vector<std::string>& names);

/// The name that `found` is probably a misspelling of, or null.
const std::string* nearest_name(std::string_view found, const std::vector<std::string>& names);

/// "; did you mean 'tau'?", or nothing.
std::string suggestion(std::string_view found, const std::vector<std::string>& names);

/// The end of a message about the unknown name `found`: all of `names`, then a suggestion.
std::string expected_one_of(std::string_view found, const std::vector<std::string>& names);

template <class Range>
std::vector<std::string> names_of(const Range& named_items) {
  std::vector<std::string> names;
  names.reserve(named_items.size());
  for (const auto& item : named_items) names.emplace_back(item.name);
  return names;
}

}  // namespace gsyn
