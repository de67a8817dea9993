#pragma once

#include <string_view>

#include "compute/ops/packed.hpp"

namespace gsyn {

class KernelTable;

/// Copies a range of each cell's features to another range. The result is 0 for the other features.
struct CopyFeatures {
  static constexpr std::string_view name = "copy_features";

  Index from = 0;
  Index to = 0;
  Index count = 1;
  ValueType packed{};  ///< of the input, unless that is floats

  void describe(OpTraits& traits) const;
};

/// The kernel is made of the table's own for Copy, PoolPacked and Fill.
void add_copy_features(KernelTable& table, const std::string& route);

}  // namespace gsyn
