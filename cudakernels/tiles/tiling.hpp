#pragma once

// How a product is cut up for the GPU.
//
// A thread block keeps the weights of one tile of columns in shared memory for the whole launch, and streams rows past
// them. Where a row has more inputs than fit, the rest of the weights pass through a ring. If rows are few, or their
// values real, the inputs are cut into slices instead, whose partial sums a second kernel adds.

#include "compute/ops/gemm_input.hpp"
#include "cudakernels/card.hpp"

namespace gsyn {
struct Binding;
class GemmSource;
struct Signature;
}  // namespace gsyn

namespace gsyn::cuda {

/// The shared memory in which a thread block lists its events.
inline constexpr int event_list_bytes = 16384;

/// What is left of a thread block's shared memory for weights.
inline int weight_bytes(const Card& card) { return card.shared_bytes - 2048 - event_list_bytes; }

/// Four neighbouring lanes share two rows, and each holds eight neighbouring columns of a strip.
inline constexpr int quad_size = 4;
inline constexpr int lane_columns = 8;
inline constexpr int strip_columns = quad_size * lane_columns;
inline constexpr int warp_rows = 16;
/// Of a warp that takes one row at a time.
inline constexpr int row_event_columns = 128;
/// Four warps multiply together.
inline constexpr int warpgroup_threads = 128;
inline constexpr int warpgroup_rows = 64;
/// The weights of one tensor-core instruction: 32 bytes for each of 64 columns.
inline constexpr int panel_bytes = 2048;
inline constexpr int scanned_segments = 20;  ///< whose words a quad has in flight at once
inline constexpr int most_slice_segments = 5 * scanned_segments;

inline constexpr int most_warpgroups = 4;
/// Each holds the weights of one segment for each lane of a quad.
inline constexpr int ring_slots = 4;

struct Tiling {
  ImplicitGemm gemm;
  bool real = false;
  bool of_counts = false;
  Precision precision = Precision::float32;
  /// Of a tile. One has its weights in a high and a low part; at reduced precision two have only the high part.
  int strips = 1;
  int group_tiles = 1;
  int segment_width = Segment::longest;  ///< or half of that, where no segment is longer
  int segments = 0;                      ///< rounded up, so that each lane of a quad has as many
  int slice_segments = 0;
  int slices = 1;
  int resident_segments = 0;  ///< of a slice; the others pass through the ring
  int row_shares = 1;         ///< the thread blocks that share out the rows of one tile and slice
  /// With few rows and many weights, slices are also what spreads events over the card.
  bool few_rows = false;
  /// Whether events have a kernel of their own, which is faster for many columns, or run in the tile kernel.
  bool events_by_row = false;
  /// Whether dense input goes to a ConvProduct instead of the tile kernel, so that no panels are needed.
  bool has_product = false;
  Method method = Method::dense;
  float event_density = 0;  ///< the share of active inputs below which events are faster

  /// `rows` run side by side. Where neurons follow in the same kernel, each goes in turn through the steps of one of
  /// the block's `samples`. Gives nothing where they are too many to index.
  static std::optional<Tiling> of(const ImplicitGemm& gemm, const Signature& signature, Method method, const Card& card,
                                  Index rows, bool fused, bool offers_product = false, Index samples = 1);

  GSYN_HOST_DEVICE bool streams() const { return resident_segments < slice_segments; }
  /// Of each segment's inputs, so many eights are multiplied.
  GSYN_HOST_DEVICE int eights() const {
    return gemm.run_length > 16 ? 4 : (gemm.run_length > 8 || streams() || of_counts ? 2 : 1);
  }
  GSYN_HOST_DEVICE int tile_columns() const { return strips * strip_columns; }
  GSYN_HOST_DEVICE int tiles() const { return static_cast<int>(gemm.groups) * group_tiles; }
  /// From one group's first column to the next one's, in the packed weights and the partial sums.
  GSYN_HOST_DEVICE Index pitch() const { return Index{group_tiles} * tile_columns(); }
  GSYN_HOST_DEVICE Index columns() const { return gemm.groups * pitch(); }
  GSYN_HOST_DEVICE Index jobs() const { return Index{tiles()} * slices * row_shares; }
  /// Of one segment's weights: as float32 for one strip, and as panels for one tile.
  GSYN_HOST_DEVICE int event_bytes() const { return segment_width * strip_columns * static_cast<int>(sizeof(float)); }
  GSYN_HOST_DEVICE int tensor_bytes() const { return event_bytes() * (real ? 2 : 1); }
  int shared_bytes() const { return (resident_segments + (streams() ? ring_slots * quad_size : 0)) * tensor_bytes(); }
};

/// A kernel's packed copy of the weights.
struct PackedWeights {
  int* too_wide;      ///< set where some column's weights span more powers of two than float16 parts can hold
  Segment* segments;  ///< empty ones follow the last
  float* unscale;     ///< for each column, the power of two that undoes the scaling of its panels
  std::byte* panels;  ///< [tile, segment]; null where the tile kernel never multiplies
  float* plain;       ///< [strip, segment, input, column]; null where events never run

  static PackedWeights in(std::byte* memory, const Tiling& tiling);
  static Index bytes(const Tiling& tiling);
};

void pack_weights(cudaStream_t stream, const Tiling& tiling, const float* weights, const PackedWeights& packed);

/// Queues whatever makes the input, and returns it.
GemmInput prepare_input(cudaStream_t stream, const Tiling& tiling, const GemmSource& source, const Binding& io);

/// The largest power of two, up to a segment's length, on which every segment starts. For real activity it is also one
/// on which each ends, and holds for the values' addresses too, as far as wide loads need.
unsigned alignment_of(const ImplicitGemm& gemm, const GemmInput& input);

}  // namespace gsyn::cuda
