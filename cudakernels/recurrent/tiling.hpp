#pragma once

// How a layer with a dense loop is spread over the card.
//
// A thread block keeps the weights onto a few tiles of neurons. Each of its teams takes a group of the batch's rows
// through the steps, and needs only the spikes of that group from the other blocks. The warps of a team share out the
// inputs in chunks, and then the neurons.

#include <optional>

#include "core/index.hpp"
#include "cudakernels/card.hpp"

namespace gsyn::cuda::recurrent {

/// The two sides of one tensor-core instruction.
inline constexpr int tile_neurons = 16;
inline constexpr int tile_rows = 8;
/// A chunk of inputs has a tile for each lane of a quad.
inline constexpr int chunk_tiles = 4;
inline constexpr int chunk_inputs = chunk_tiles * tile_neurons;
/// The instructions that multiply one chunk with one part of a tile's weights.
inline constexpr int chunk_products = 4;

/// What the kernel has as constants.
struct Tiling {
  int parts = 2;      ///< of each weight, in float16
  int tiles = 1;      ///< of a thread block's neurons
  int row_tiles = 1;  ///< of a group
  int teams = 1;
  int warps = 1;               ///< of a team
  int turns = 1;               ///< the chunks that a warp multiplies
  bool holds_weights = false;  ///< in registers, and not in shared memory

  GSYN_HOST_DEVICE constexpr int rows() const { return row_tiles * tile_rows; }
  GSYN_HOST_DEVICE constexpr int chunks() const { return warps * turns; }
  GSYN_HOST_DEVICE constexpr int threads() const { return teams * warps * warp_size; }
  /// Of a team, in all its rows.
  GSYN_HOST_DEVICE constexpr int neurons() const { return tiles * tile_neurons * rows(); }
  /// The neurons that a thread updates.
  GSYN_HOST_DEVICE constexpr int rounds() const { return (neurons() / warp_size + warps - 1) / warps; }

  /// Of the weights from one chunk onto one tile.
  GSYN_HOST_DEVICE constexpr int chunk_bytes() const { return chunk_inputs * tile_neurons * parts * 2; }
  GSYN_HOST_DEVICE constexpr int weight_bytes() const { return tiles * chunks() * chunk_bytes(); }
  /// Where a warp leaves its sum for a neuron. The gaps put the lanes of a quad into different banks.
  GSYN_HOST_DEVICE constexpr int sum_place(int neuron) const { return neuron + neuron / (warp_size * row_tiles) * 8; }
  GSYN_HOST_DEVICE constexpr int sum_floats() const { return sum_place(neurons()); }
  GSYN_HOST_DEVICE constexpr int shared_weight_bytes() const { return holds_weights ? 0 : weight_bytes(); }
  constexpr int shared_bytes() const { return shared_weight_bytes() + teams * warps * sum_floats() * 4; }
};

/// What a tiling is chosen for. The length of a block is no part of it, so that no sum depends on that.
struct Workload {
  Index neurons;
  Index batch;
  int parts;
  int held_floats;  ///< that a thread keeps for each of its neurons
  int cost;         ///< of one neuron's step, in operations
};

/// A tiling with its grid.
struct Placement {
  Tiling tiling;
  int columns;  ///< the thread blocks that share out the neurons
  int shares;   ///< those that share out the groups
  int groups;
  double nanoseconds;  ///< an estimate, for one step

  /// The fastest, or nothing where none fits the card.
  static std::optional<Placement> of(const Workload& work, const Card& card);
};

}  // namespace gsyn::cuda::recurrent
