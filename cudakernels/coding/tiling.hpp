#pragma once

// How sparse coding is cut up for the GPU. A thread block takes one tile of one batch element's code. Its products have
// the weights as their rows and the tile's cells as their columns, in rows of 8 cells.

#include <optional>

#include "core/index.hpp"
#include "cudakernels/card.hpp"

namespace gsyn {
struct Window;
}

namespace gsyn::cuda {

/// What one instruction of a warpgroup multiplies.
inline constexpr int product_rows = 64;
inline constexpr int step_terms = 16;
/// The tensor cores read blocks of 8 cells by 8 terms.
inline constexpr int core_side = 8;
inline constexpr int core_bytes = 128;

constexpr int pieces_in(int count, int length) { return (count + length - 1) / length; }

struct AxisCut {
  int cells;   ///< of the code
  int length;  ///< of the error
  int kernel;
  int stride;
  int padding;
  int tile;
};

/// How tiles of the code cover the error along one axis.
struct CodingAxis : AxisCut {
  // NVRTC cannot evaluate such defaults in an aggregate.
  constexpr explicit CodingAxis(const AxisCut& cut) : AxisCut(cut) {}

  int tiles = pieces_in(cells, tile);
  int pitch = tile * stride;                     ///< from one tile's footprint to the next
  int footprint = (tile - 1) * stride + kernel;  ///< what the windows of a tile cover
  int reach = pieces_in(kernel, stride);         ///< the most windows on a pixel
  int overlaps = tiles < pieces_in(footprint, pitch) ? tiles : pieces_in(footprint, pitch);  ///< likewise, footprints
};

enum class CodingWork { project, reconstruct, both };

struct CodingCut {
  CodingWork work;
  CodingAxis y;
  CodingAxis x;
  int features;
  int depth;  ///< the features of an error
  int errors;
  int chunk;  ///< those of them that pass through shared memory together
  int warpgroups;
  int residents;  ///< the thread blocks that share a multiprocessor
  int slices;     ///< thread blocks that share the chunks of one projection
  int runs;       ///< into which the reconstruction cuts the windows on a pixel, along y
};

struct CodingTiling : CodingCut {
  static constexpr int static_shared_bytes = 1536;
  static constexpr int most_batch = 8;

  constexpr explicit CodingTiling(const CodingCut& cut) : CodingCut(cut) {}

  int threads = warpgroups * 4 * warp_size;
  int cells = y.tile * x.tile;
  int rows = cells / core_side;
  bool is_flat = x.tile > core_side;  ///< whether those rows lie end to end, and not above each other
  int error_chunks = pieces_in(depth, chunk);
  int chunks = errors * error_chunks;
  int footprint = y.footprint * x.footprint * chunk;

  // The projection. Each row of the footprint is laid out once for the 8 windows on it, so that all kernel rows use it.
  int groups = pieces_in(x.kernel * chunk, core_side);  ///< of terms, in a kernel row
  int window_rows = is_flat ? rows * y.kernel : y.footprint;
  int window_bytes = (window_rows * groups + 1) * core_bytes;  ///< of each part
  int project_steps = pieces_in(y.kernel * groups, 2);
  int project_jobs = pieces_in(features, product_rows);

  // The reconstruction. A slot is a tap with those that lie a stride, two strides and so on below it, within a run. One
  // thread adds up their results.
  int run = pieces_in(y.reach, runs);
  int slots = runs * y.stride * x.kernel * chunk;
  int slot_pitch = pieces_in(slots - 4, 16) * 16 + 4;  ///< spreads a warp's cells over the banks
  int line_rows = rows + run - 1;
  int reconstruct_steps = pieces_in(features, step_terms);
  int reconstruct_jobs = pieces_in(slots, product_rows);
  int code_bytes = cells * reconstruct_steps * step_terms * 2;  ///< of each part
  int passes = work == CodingWork::project ? 1 : pieces_in(project_jobs, warpgroups);

  /// The footprint has a spare group of zeros, for the last window's.
  constexpr int footprint_bytes() const { return pieces_in((footprint + core_side) * 4, core_bytes) * core_bytes; }
  constexpr int shared_bytes() const {
    const int projecting = work == CodingWork::reconstruct ? 0 : footprint_bytes() + 2 * window_bytes;
    const int reconstructing =
        work == CodingWork::project ? 0 : 2 * code_bytes + line_rows * core_side * slot_pitch * 4;
    return projecting > reconstructing ? projecting : reconstructing;
  }

  constexpr int registers() const { return residents * threads > 256 ? 65536 / (residents * threads) : 255; }
  /// The steps of weights that a thread holds at once, twice over, beside the accumulators and so many other values.
  constexpr int batch(int steps, int other_values) const {
    const int for_addresses = registers() / 4 - 12;
    const int room = (registers() - for_addresses - cells / 2 - other_values) / 16;
    return room < 1 ? 0 : pieces_in(steps, pieces_in(steps, room < most_batch ? room : most_batch));
  }
  constexpr int project_batch() const { return batch(project_steps, passes * cells / 2); }
  constexpr int reconstruct_batch() const { return batch(reconstruct_steps, 4 * line_rows); }

  constexpr int tiles() const { return y.tiles * x.tiles; }
  constexpr int piece() const { return y.footprint * x.footprint * depth; }  ///< a tile's part of the reconstruction
  constexpr int feature_groups() const { return work == CodingWork::project ? pieces_in(project_jobs, warpgroups) : 1; }
  /// Thread blocks for each tile.
  constexpr int blocks() const { return work == CodingWork::reconstruct ? error_chunks : feature_groups() * slices; }
};

struct CodingChoice {
  CodingTiling tiling;
  double cycles;  ///< an estimate

  /// The fastest tiling. There is none for three axes, a dilation, or where a tile has no room.
  static std::optional<CodingChoice> best(const Card& card, CodingWork work, const Window& window, const Dims& code,
                                          const Dims& error, Index errors);
};

}  // namespace gsyn::cuda
