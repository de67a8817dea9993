#pragma once

#include "core/element.hpp"

namespace gsyn {

/// How an op writes: out = alpha · result + beta · out. With beta 0 the old value is not read.
template <class Factor>
struct BlendIn {
  Factor alpha = 1;
  Factor beta = 0;

  static constexpr BlendIn overwrite() { return {1, 0}; }
  static constexpr BlendIn add() { return {1, 1}; }

  /// What to store, worked out in the result's type.
  template <class Number>
  GSYN_HOST_DEVICE Number mix(Number result, Number old) const {
    const Number scaled = static_cast<Number>(alpha) * result;
    return beta == 0 ? scaled : scaled + static_cast<Number>(beta) * old;
  }
  template <class T, class Number>
  GSYN_HOST_DEVICE void store(T& out, Number result) const {
    out = narrow<T>(mix(result, beta == 0 ? Number{0} : static_cast<Number>(out)));
  }
  /// Kernels take it in the type that they compute in.
  template <class Other>
  operator BlendIn<Other>() const {
    return {static_cast<Other>(alpha), static_cast<Other>(beta)};
  }
  bool operator==(const BlendIn&) const = default;
};

using Blend = BlendIn<double>;

}  // namespace gsyn
