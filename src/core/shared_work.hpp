#pragma once

#include <functional>
#include <span>

#include "core/index.hpp"

namespace gsyn {

/// Lets the ranks that load the same model each do a part of a count. All must make the same calls.
struct SharedWork {
  Index rank = 0;
  Index ranks = 1;
  /// Replaces each value by its sum over the ranks.
  std::function<void(std::span<Index>)> sum = [](std::span<Index> /*values*/) {};

  Range part_of(Index count) const { return {count * rank / ranks, count * (rank + 1) / ranks}; }
};

}  // namespace gsyn
