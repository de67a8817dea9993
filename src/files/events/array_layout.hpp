#pragma once

#include <optional>
#include <string>

#include "core/index.hpp"

namespace gsyn {

/// What an array of events does not say of itself.
struct ArrayLayout {
  std::string columns{};                ///< of a plain array: x, y, t, p or _ for each
  std::optional<Index> microseconds{};  ///< in a unit of its times, which then become microseconds
  bool needs_y = true;                  ///< or else a missing one is 0
  bool needs_p = true;
};

}  // namespace gsyn
