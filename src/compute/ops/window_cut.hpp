#pragma once

// Ops with a sliding window, restricted to some of their outputs.

#include <optional>

#include "compute/ops/op.hpp"
#include "compute/ops/window.hpp"

namespace gsyn {

/// A box of cells.
using Cells = std::array<Range, spatial_axes>;

inline Spatial corner_of(const Cells& cells) { return {cells[0].begin, cells[1].begin, cells[2].begin}; }
inline Spatial space_of(const Cells& cells) { return {cells[0].size(), cells[1].size(), cells[2].size()}; }

/// The window through which an op reads its input.
struct Sliding {
  Window window;
  bool transposed = false;

  /// The inputs that some outputs read along an axis, and the padding that the window has on those.
  struct Cut {
    Range inputs;
    Index padding = 0;
  };

  static std::optional<Sliding> of(const AnyOp& op);
  /// Gives nothing where they read none.
  std::optional<Cut> cut(int axis, Range outputs, Index inputs) const;
};

/// The op with another padding, if it has any. Adjoints, winners and correlations have that of their forward op.
AnyOp with_padding(const AnyOp& op, const Spatial& padding);

}  // namespace gsyn
