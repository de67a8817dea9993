#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "compute/ops/window.hpp"

namespace gsyn {

/// Which item each batch element of a `frames` layer shows in each round. No round needs those before it.
struct ItemOrder {
  /// So that the product of two positions fits an Index.
  static constexpr Index most_items = std::numeric_limits<std::int32_t>::max();

  Index items = 1;
  std::vector<Index> first{};    ///< for each element, below `items`
  std::vector<Index> advance{};  ///< for each element, 1 or more
  bool returns_to_first = false;
  std::optional<std::uint64_t> shuffle{};  ///< the seed

  /// Before any shuffle.
  std::vector<Index> places(Index round, Range elements) const;
  /// Users' seeded results rest on it, so it must not change.
  std::vector<Index> shown(Index round, Range elements) const;
};

}  // namespace gsyn
