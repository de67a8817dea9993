#pragma once

#include <optional>

#include "compute/ops/storage.hpp"
#include "cudakernels/card.hpp"

namespace gsyn {
struct CodingStep;
struct Signature;
}  // namespace gsyn

namespace gsyn::cuda {

/// How tiles of the code cover the error along y, or along its rows of x and features together.
struct CodingAxis {
  int cells;   ///< of the code
  int length;  ///< of the error
  int kernel;
  int stride;
  int padding;
  int tile;  ///< cells, a power of two
  int tiles;
  int pitch;      ///< from one tile's footprint to the next
  int footprint;  ///< what the windows of a tile cover; only neighbours overlap
};

/// A thread block takes one tile of one batch element.
struct CodingTiling {
  static constexpr int static_shared_bytes = 64;

  CodingAxis y;
  CodingAxis x;
  int features;
  Index batch;
  int taps = y.kernel * x.kernel;
  int tap_blocks = (taps + 15) / 16;
  int feature_blocks = (features + 15) / 16;
  int footprint = y.footprint * x.footprint;
  /// Between the cells' patches in shared memory. The spare floats spread them over the banks.
  int patch_pitch = tap_blocks * 16 + 8;

  /// Gives nothing for three axes, a dilation, windows that leave gaps, or a kernel too large for any tile.
  static std::optional<CodingTiling> choose(const Card& card, const CodingStep& op, const Signature& signature);

  int cells() const { return y.tile * x.tile; }
  Index tiles() const { return batch * y.tiles * x.tiles; }
  /// The patches, the code, the footprint, and the scales of the first two.
  Index shared_bytes() const {
    return float_bytes(Index{cells()} * (patch_pitch + feature_blocks * 16) + footprint + tap_blocks + feature_blocks);
  }
};

}  // namespace gsyn::cuda
