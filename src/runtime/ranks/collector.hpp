#pragma once

#include "core/box.hpp"
#include "runtime/ranks/group.hpp"

namespace gsyn {

/// A contiguous part of a whole array.
struct Slab {
  Box box;
  Index first = 0;
  std::span<const float> values;
};

using SlabVisitor = std::function<void(const Slab&)>;

/// Brings an array that ranks share to the root, a slab at a time, so that no rank holds all of it. What no rank
/// holds is zero.
class Collector {
 public:
  Collector(Group& group, Shard own);

  /// `values` are those of the own box. Only the root visits.
  void stream(std::span<const float> values, const SlabVisitor& visit) const;

 private:
  /// Copies the own values within a slab. The root gets each rank's stretches of the slab, as places and lengths.
  std::vector<Extents> take_own(const Box& slab, std::span<const float> values, std::vector<float>& piece) const;

  Group* group_;
  Shard own_;
  std::vector<std::pair<Index, Box>> speakers_;  ///< on the root, with their ranks
};

}  // namespace gsyn
