#pragma once

#include "core/random.hpp"
#include "files/params/params.hpp"

namespace gsyn {

/// The random shifts and the flips of a `frames` layer. Pairs are y, x.
struct Jitter {
  enum class Flip { never, random, alternate };

  struct Draw {
    std::array<Index, 2> shift{};
    std::array<bool, 2> flips{};
  };

  RandomStream random;
  Index period = 1;
  std::array<Index, 2> reach{};
  std::array<Flip, 2> flips{};

  static Key key();
  static Jitter of(const Params& layer, std::uint64_t seed);
  /// For the item that an element takes up on this step. Users' seeded results rest on it, so it must not change.
  Draw at(Index step, Index element) const;
};

}  // namespace gsyn
