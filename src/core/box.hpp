#pragma once

// Rectangular parts of arrays with any number of axes, in C order.

#include <functional>
#include <memory>
#include <vector>

#include "core/index.hpp"
#include "core/stretches.hpp"

namespace gsyn {

using Extents = std::vector<Index>;

struct Box {
  Extents origin;
  Extents extent;

  static Box all_of(const Extents& whole) { return {Extents(whole.size()), whole}; }
  Index count() const;
  Box overlap(const Box& other) const;
};

/// What one rank holds of an array.
struct Shard {
  Extents whole;
  Box box;
  bool is_owner = true;  ///< false on all but one of the ranks that hold the same values
  /// If set, says where the box's last axis lies within the whole one.
  std::shared_ptr<const std::vector<Stretch>> scattered{};

  static Shard all_of(const Extents& whole, bool is_owner = true) { return {whole, Box::all_of(whole), is_owner}; }
  /// With a further axis in front, of which it holds `count` from `first` on.
  Shard stacked(Index length, Index first, Index count) const;
  /// For a scattered one: calls visit(place in a packed array of `part`, place among the own values, length).
  void for_each_held(const Box& part, const std::function<void(Index, Index, Index)>& visit) const;
};

/// Calls visit(first, length) for the contiguous stretches that `part` has in a packed array of `within`, in order.
void for_each_stretch(const Box& part, const Box& within, const std::function<void(Index, Index)>& visit);

/// Calls visit(slab, its first element) for contiguous slabs of a few megabytes that make up the array, in order.
void for_each_slab(const Extents& whole, const std::function<void(const Box&, Index)>& visit);
/// The same for the elements from `first` to before `end`.
void for_each_slab(const Extents& whole, Index first, Index end, const std::function<void(const Box&, Index)>& visit);

/// Copies `part` out of a packed array of `within`, and returns the end of the copy.
float* copy_out(const Box& part, const Box& within, const float* from, float* to);

}  // namespace gsyn
