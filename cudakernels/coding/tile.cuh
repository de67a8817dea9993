#pragma once

// One thread block's part of a CodingStep. It adds up the pieces of the reconstruction that it and its neighbours left
// in the previous step, projects the error onto its cells, updates them, and leaves its piece of the next
// reconstruction. The code's activity stays in shared memory, and the pieces are summed in a fixed order.

#include "compute/ops/clock.hpp"
#include "compute/ops/monitor.hpp"
#include "cudakernels/coding/split_halves.cuh"
#include "cudakernels/coding/tiling.hpp"
#include "cudakernels/positions.cuh"

namespace gsyn::cuda {

/// Like `kept`, for shared memory. The compiler would read a special register for each conditional access.
template <class T>
__device__ T* kept_in_shared(T* address) {
  auto offset = static_cast<unsigned>(__cvta_generic_to_shared(address));
  asm volatile("" : "+r"(offset));
  return static_cast<T*>(__cvta_shared_to_generic(offset));
}

/// A layer's array, with the positions within a sample as ints.
template <class T>
struct Sheet {
  T* first;
  Index sample_stride;
  int row_stride;

  Sheet(const View<T>& view)
      : first(view.buffer == nullptr ? nullptr : view.data()),
        sample_stride(view.stride().n),
        row_stride(static_cast<int>(view.stride().y)) {}

  __device__ explicit operator bool() const { return first != nullptr; }
  __device__ T* of(int sample) const { return kept(first + sample * sample_stride); }
};

/// A tiling with what the kernels divide by.
struct CodingGeometry {
  CodingTiling tiling;
  Divisor tiles_x, tiles_y, footprint_x, kernel_x, stride_x, stride_y;
  int tile_x_bits;

  constexpr explicit CodingGeometry(const CodingTiling& given)
      : tiling(given),
        tiles_x(given.x.tiles),
        tiles_y(given.y.tiles),
        footprint_x(given.x.footprint),
        kernel_x(given.x.kernel),
        stride_x(given.x.stride),
        stride_y(given.y.stride),
        tile_x_bits(static_cast<int>(std::bit_width(static_cast<unsigned>(given.x.tile) - 1))) {}
};

/// What a step needs but the geometry and the neuron.
struct CodingOperands {
  float gain;
  Index restart_period;
  Index activity_period;
  bool starts_silent;
  const Clock* clock;
  SplitFactor forward;   ///< [feature block, tap block]
  SplitFactor backward;  ///< [tap block, feature block]
  float* pieces;         ///< [parity of the step that reads them, tile, footprint]
  std::array<Sheet<const float>, 2> error_channels;
  std::array<Sheet<const float>, 2> code_channels;
  /// By Member.
  std::array<Sheet<float>, 3> activities;
  std::array<Monitor*, 3> monitors;

  enum Member : int { code, error, reconstruction, member_count };
};

template <int Blocks>
class CodingTile {
 public:
  /// A small tile has its multiprocessor to itself, so it needs more warps of its own to hide their waits.
  static constexpr int threads = Blocks == 4 ? 256 : 384;

  __device__ CodingTile(const CodingGeometry& geometry, const CodingOperands& operands, float* shared)
      : geometry_(geometry), io_(operands), tiling_(geometry.tiling) {
    unsigned rest = blockIdx.x;
    tile_x_ = geometry_.tiles_x.take(rest);
    tile_y_ = geometry_.tiles_y.take(rest);
    sample_ = static_cast<int>(rest);
    patches_ = kept_in_shared(shared);
    float* code = patches_ + Blocks * block_side * tiling_.patch_pitch;
    footprint_ = code + Blocks * block_side * tiling_.feature_blocks * block_side;
    // The windows of the error are used up before the patches of the reconstruction take their place.
    windows_ = {reinterpret_cast<SplitBlock*>(patches_), footprint_ + tiling_.footprint};
    code_ = {reinterpret_cast<SplitBlock*>(code), windows_.scales + tiling_.tap_blocks};
  }

  /// What each Member of the loop has shown this thread.
  struct Tally {
    unsigned active[CodingOperands::member_count] = {};
    float witnesses[CodingOperands::member_count] = {};  ///< 0 times each value, which is NaN unless all are finite

    __device__ void note(int member, float activity) {
      if (activity != 0) ++active[member];
      watch(member, activity);
    }
    __device__ void watch(int member, float value) { witnesses[member] = fmaf(value, 0.0F, witnesses[member]); }
  };

  __device__ const CodingTiling& tiling() const { return tiling_; }
  __device__ int sample() const { return sample_; }
  __device__ float* piece(Index parity) const {
    return io_.pieces + (parity * gridDim.x + blockIdx.x) * tiling_.footprint;
  }

  /// Reads the pieces of this parity, unless the reconstruction `is_zero`.
  __device__ void find_error(Index parity, bool is_zero, Tally& tally) const {
    // Their loads are all in flight together.
    constexpr int together = Blocks == 4 ? 6 : 3;
    const Sheet<float>& errors = io_.activities[CodingOperands::error];
    const Sheet<float>& guesses = io_.activities[CodingOperands::reconstruction];
    const Sources sources{kept(piece(parity)), io_.error_channels[0].of(sample_), io_.error_channels[1].of(sample_),
                          is_zero};
    float* const error_sheet = errors.of(sample_);
    float* const guess_sheet = guesses.of(sample_);
#pragma unroll 1
    for (int first = threadIdx.x; first < tiling_.footprint; first += together * threads) {
      Pixel pixels[together];
#pragma unroll
      for (int i = 0; i < together; ++i) pixels[i] = load_pixel(sources, first + i * threads);
#pragma unroll
      for (int i = 0; i < together; ++i) {
        const Pixel& pixel = pixels[i];
        // Each tile that shares the pixel gets the same bits, since addition commutes.
        const float sum = (pixel.parts[0] + pixel.parts[1]) + (pixel.parts[2] + pixel.parts[3]);
        const float error = (pixel.excitatory - pixel.inhibitory) + io_.gain * sum;
        if (first + i * threads < tiling_.footprint) footprint_[first + i * threads] = error;
        if (pixel.owned_y < 0) continue;
        error_sheet[pixel.owned_y * errors.row_stride + pixel.x] = error;
        tally.note(CodingOperands::error, error);
        if (!guesses) continue;
        guess_sheet[pixel.owned_y * guesses.row_stride + pixel.x] = sum;
        tally.note(CodingOperands::reconstruction, sum);
      }
    }
  }

  __device__ void split_windows() const {
    const float* corners[Blocks * 2];
#pragma unroll
    for (int i = 0; i < Blocks * 2; ++i) {
      const int cell = lane_row(i / 2, i % 2);
      corners[i] =
          footprint_ + (row_of(cell) * tiling_.y.stride * tiling_.x.footprint + column_of(cell) * tiling_.x.stride);
    }
#pragma unroll 1
    for (int block = warp(); block < tiling_.tap_blocks; block += warps) {
      LaneValues<Blocks> values;
#pragma unroll
      for (int term = 0; term < 4; ++term) {
        // The weights beyond the last tap are 0, so any value of the window will do there.
        unsigned tap = min(block * block_side + lane_term() + term, tiling_.taps - 1);
        const int in_row = geometry_.kernel_x.take(tap);
        const int offset = static_cast<int>(tap) * tiling_.x.footprint + in_row;
#pragma unroll
        for (int i = 0; i < Blocks * 2; ++i) values[i / 2][i % 2].lane[term] = corners[i][offset];
      }
      keep(values, windows_, block);
    }
  }

  /// Where a lane's four neurons of one row lie in the layer.
  struct Neurons {
    bool exist;
    int y;
    int in_row;
  };

  __device__ Neurons neurons_at(int feature_block, int cell) const {
    const int y = tile_y_ * tiling_.y.tile + row_of(cell);
    const int x = tile_x_ * tiling_.x.tile + column_of(cell);
    const int feature = feature_block * block_side + lane_term();
    return {y < tiling_.y.cells && x < tiling_.x.cells && feature < tiling_.features, y,
            x * tiling_.features + feature};
  }

  /// Calls find_activity(feature block, LaneValues&), and keeps the result for `reconstruct`.
  template <class FindActivity>
  __device__ void set_code(const FindActivity& find_activity) const {
#pragma unroll 1
    for (int block = warp(); block < tiling_.feature_blocks; block += warps) {
      LaneValues<Blocks> values;
      find_activity(block, values);
      keep(values, code_, block);
    }
  }

  __device__ void project(int feature_block, LaneValues<Blocks>& sums) const {
    multiply(windows_, io_.forward + feature_block * tiling_.tap_blocks, tiling_.tap_blocks, sums);
  }

  __device__ void reconstruct() const {
#pragma unroll 1
    for (int block = warp(); block < tiling_.tap_blocks; block += warps) {
      LaneValues<Blocks> sums;
      multiply(code_, io_.backward + block * tiling_.feature_blocks, tiling_.feature_blocks, sums);
#pragma unroll
      for (int i = 0; i < Blocks * 2; ++i)
        sums[i / 2][i % 2].store(patches_ +
                                 (lane_row(i / 2, i % 2) * tiling_.patch_pitch + block * block_side + lane_term()));
    }
  }

  /// Each pixel of the footprint sums the patches that lie on it.
  __device__ void overlay_patches(float* piece) const {
    constexpr int side = 4;
    const CodingAxis& y = tiling_.y;
    const CodingAxis& x = tiling_.x;
    const int to_left = x.stride - tiling_.patch_pitch;
    const int to_above = y.stride * x.kernel - x.tile * tiling_.patch_pitch;
    const auto square = [&](const float* patch, int rows, int columns) {
      float sums[side];
#pragma unroll
      for (int row = 0; row < side; ++row) {
        const int count = row < rows ? columns : 0;
        const float* line = kept_in_shared(patch + row * to_above);
        float parts[side];
#pragma unroll
        for (int i = 0; i < side; ++i) parts[i] = i < count ? line[i * to_left] : 0;
        sums[row] = (parts[0] + parts[1]) + (parts[2] + parts[3]);
      }
      return (sums[0] + sums[1]) + (sums[2] + sums[3]);
    };
    const bool fits_square = y.kernel <= side * y.stride && x.kernel <= side * x.stride;
    piece = kept(piece);
#pragma unroll 1
    for (int i = threadIdx.x; i < tiling_.footprint; i += threads) {
      unsigned pixel_y = i;
      const int pixel_x = geometry_.footprint_x.take(pixel_y);
      const Overlap rows = overlap(static_cast<int>(pixel_y), y, geometry_.stride_y);
      const Overlap columns = overlap(pixel_x, x, geometry_.stride_x);
      const float* patch =
          patches_ + ((rows.last * x.tile + columns.last) * tiling_.patch_pitch + rows.tap * x.kernel + columns.tap);
      float sum = square(patch, rows.count, columns.count);
#pragma unroll 1
      for (int row = 0; !fits_square && row < rows.count; row += side) {
#pragma unroll 1
        for (int column = row == 0 ? side : 0; column < columns.count; column += side)
          sum += square(patch + (row * to_above + column * to_left), rows.count - row, columns.count - column);
      }
      piece[i] = sum;
    }
  }

 private:
  static constexpr int warps = threads / warp_size;

  struct Pixel {
    float parts[4] = {};
    float excitatory = 0;
    float inhibitory = 0;
    int owned_y = -1;  // of the tiles that share a pixel, the last publishes it
    int x = 0;
  };

  struct Sources {
    const float* piece;
    const float* excitatory;
    const float* inhibitory;
    bool is_zero;
  };

  // The cells whose windows lie on a pixel, from the last one back, and that one's tap.
  struct Overlap {
    int last;
    int tap;
    int count;
  };

  __device__ static Overlap overlap(int pixel, const CodingAxis& axis, const Divisor& stride) {
    unsigned last = pixel;
    stride.take(last);
    const int cell = min(static_cast<int>(last), axis.tile - 1);
    const int tap = pixel - cell * axis.stride;
    unsigned earlier = axis.kernel - 1 - tap;
    stride.take(earlier);
    return {cell, tap, min(static_cast<int>(earlier), cell) + 1};
  }

  // The way to the same pixel of the other tile that has it, or 0. `forwards` leads to that of the next tile.
  __device__ static int to_neighbour(int pixel, int tile, const CodingAxis& axis, int forwards) {
    const int shared_before = tile > 0 ? axis.footprint - axis.pitch : 0;
    const int shared_from = tile + 1 < axis.tiles ? axis.pitch : axis.footprint;
    return pixel < shared_before ? -forwards : (pixel >= shared_from ? forwards : 0);
  }

  __device__ Pixel load_pixel(const Sources& from, int i) const {
    const CodingAxis& y = tiling_.y;
    const CodingAxis& x = tiling_.x;
    unsigned own_y = i;
    const int own_x = geometry_.footprint_x.take(own_y);
    Pixel pixel;
    const int pixel_y = tile_y_ * y.pitch - y.padding + static_cast<int>(own_y);
    pixel.x = tile_x_ * x.pitch - x.padding + own_x;
    const bool exists = (i < tiling_.footprint) & (static_cast<unsigned>(pixel_y) < static_cast<unsigned>(y.length)) &
                        (static_cast<unsigned>(pixel.x) < static_cast<unsigned>(x.length));
    const int down =
        to_neighbour(static_cast<int>(own_y), tile_y_, y, x.tiles * tiling_.footprint - y.pitch * x.footprint);
    const int right = to_neighbour(own_x, tile_x_, x, tiling_.footprint - x.pitch);
    const bool has_parts = exists & !from.is_zero;
    if (exists & (max(down, right) <= 0)) pixel.owned_y = pixel_y;
    if (has_parts) pixel.parts[0] = __ldcg(from.piece + i);
    if (has_parts & (right != 0)) pixel.parts[1] = __ldcg(from.piece + (i + right));
    if (has_parts & (down != 0)) pixel.parts[2] = __ldcg(from.piece + (i + down));
    if (has_parts & (down != 0) & (right != 0)) pixel.parts[3] = __ldcg(from.piece + (i + down + right));
    if (exists && io_.error_channels[0]) pixel.excitatory = from.excitatory[pixel_y * x.length + pixel.x];
    if (exists && io_.error_channels[1]) pixel.inhibitory = from.inhibitory[pixel_y * x.length + pixel.x];
    return pixel;
  }

  __device__ static void keep(const LaneValues<Blocks>& values, const SplitFactor& factor, int block) {
    const float scale = split<Side::left>(values, factor.blocks + block * Blocks);
    if (lane_index() == 0) factor.scales[block] = scale;
  }

  __device__ static int warp() { return static_cast<int>(threadIdx.x / warp_size); }
  __device__ int row_of(int cell) const { return cell >> geometry_.tile_x_bits; }
  __device__ int column_of(int cell) const { return cell & (tiling_.x.tile - 1); }

  const CodingGeometry& geometry_;
  const CodingOperands& io_;
  const CodingTiling& tiling_;
  int sample_;
  int tile_y_;
  int tile_x_;
  float* patches_;
  float* footprint_;
  SplitFactor windows_;
  SplitFactor code_;
};

}  // namespace gsyn::cuda
