#pragma once

#include "core/layout.hpp"

namespace gsyn {

/// The cells that surround a layer's interior, at each end of each spatial axis.
struct Halo {
  Spatial before{};
  Spatial after{};

  bool empty() const { return *this == Halo{}; }
  /// The smallest halo that holds both.
  Halo merged(const Halo& other) const;
  Dims around(const Dims& interior) const;
  /// From a layout of the interior to one with this halo, and back.
  Layout add_to(const Layout& interior) const;
  Layout strip_from(const Layout& whole) const;
  bool operator==(const Halo&) const = default;
};

/// What a halo holds.
struct Border {
  enum class Rule { constant, mirror, wrap };

  Rule rule = Rule::constant;
  float value = 0;

  bool copies_cells() const { return rule != Rule::constant; }

  /// The interior cell that position `i` repeats on an axis of `length` cells, or -1 where it holds the constant.
  /// A mirror repeats the edge cell, and both rules go on periodically in a halo that is wider than the layer.
  GSYN_HOST_DEVICE Index source(Index i, Index length) const {
    if (i >= 0 && i < length) return i;
    if (rule == Rule::constant) return -1;
    if (rule == Rule::wrap) return floor_mod(i, length);
    const Index phase = floor_mod(i, 2 * length);
    return phase < length ? phase : 2 * length - 1 - phase;
  }
};

}  // namespace gsyn
