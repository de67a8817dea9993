#pragma once

#include <optional>
#include <string>

#include "core/index.hpp"

namespace gsyn {

/// Where the flow collections of a YAML text first pass a limit. Lines and columns count from 0.
struct BracketExcess {
  enum class Kind { too_deep, too_many, long_and_unclosed };

  int line;
  int column;
  Kind kind;
};

/// yaml-cpp keeps all the tokens of a flow collection that might be a key before it reports the first, at some 280
/// bytes for each bracket. This finds what is beyond the limits in one pass without them. It checks no syntax.
std::optional<BracketExcess> find_bracket_excess(std::string text, Index most_depth, Index most_values);

}  // namespace gsyn
