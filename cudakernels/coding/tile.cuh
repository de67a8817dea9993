#pragma once

// One thread block's part of a CodingStep. It adds up the pieces of the reconstruction that it and its neighbours left
// in the previous step, projects the error onto its cells, updates them, and leaves its piece of the next
// reconstruction. The code's activity stays in shared memory, and the pieces are summed in a fixed order.

#include "cudakernels/coding/split_halves.cuh"
#include "cudakernels/coding/tiling.hpp"

namespace gsyn::cuda {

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
  __device__ T* at(int sample, int y, int in_row) const {
    return first + sample * sample_stride + (y * row_stride + in_row);
  }
};

/// What a step needs but the neuron.
struct CodingOperands {
  CodingTiling tiling;
  Divisor tiles_x, tiles_y, footprint_x, kernel_x, stride_x, stride_y;
  int tile_x_bits;
  float gain;
  Index restart_period;
  Index activity_period;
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
  __device__ CodingTile(const CodingOperands& operands, float* shared) : io_(operands), tiling_(operands.tiling) {
    unsigned rest = blockIdx.x;
    tile_x_ = io_.tiles_x.take(rest);
    tile_y_ = io_.tiles_y.take(rest);
    sample_ = static_cast<int>(rest);
    patches_ = shared;
    float* code = patches_ + Blocks * block_side * tiling_.patch_pitch();
    footprint_ = code + Blocks * block_side * tiling_.feature_blocks() * block_side;
    // The windows of the error are used up before the patches of the reconstruction take their place.
    windows_ = {reinterpret_cast<SplitBlock*>(patches_), footprint_ + tiling_.footprint()};
    code_ = {reinterpret_cast<SplitBlock*>(code), windows_.scales + tiling_.tap_blocks()};
  }

  /// What each Member of the loop has shown this thread.
  struct Tally {
    unsigned active[CodingOperands::member_count] = {};
    int nans[CodingOperands::member_count] = {};

    __device__ void note(int member, float activity) {
      active[member] += activity != 0;
      nans[member] |= activity != activity;
    }
  };

  __device__ int sample() const { return sample_; }
  __device__ float* piece(Index parity) const {
    return io_.pieces + (parity * gridDim.x + blockIdx.x) * tiling_.footprint();
  }

  /// With a null `piece`, the reconstruction is zero.
  __device__ void find_error(const float* piece, Tally& tally) const {
    // Their loads are all in flight together.
    constexpr int together = 3;
    const int count = tiling_.footprint();
    for (int first = threadIdx.x; first < count; first += together * block_threads) {
      Pixel pixels[together];
#pragma unroll
      for (int i = 0; i < together; ++i) pixels[i] = load_pixel(piece, first + i * block_threads);
#pragma unroll
      for (int i = 0; i < together; ++i) {
        const Pixel& pixel = pixels[i];
        // Each tile that shares the pixel gets the same bits, since addition commutes.
        const float sum = (pixel.parts[0] + pixel.parts[1]) + (pixel.parts[2] + pixel.parts[3]);
        const float error = (pixel.excitatory - pixel.inhibitory) + io_.gain * sum;
        if (first + i * block_threads < count) footprint_[first + i * block_threads] = error;
        if (!pixel.owned) continue;
        *io_.activities[CodingOperands::error].at(sample_, pixel.y, pixel.x) = error;
        tally.note(CodingOperands::error, error);
        if (!io_.activities[CodingOperands::reconstruction]) continue;
        *io_.activities[CodingOperands::reconstruction].at(sample_, pixel.y, pixel.x) = sum;
        tally.note(CodingOperands::reconstruction, sum);
      }
    }
  }

  __device__ void split_windows() const {
    for (int block = warp(); block < tiling_.tap_blocks(); block += warps) {
      LaneValues<Blocks> values;
#pragma unroll
      for (int term = 0; term < 4; ++term) {
        unsigned tap = block * block_side + lane_term() + term;
        const bool exists = tap < tiling_.taps();
        const int in_row = io_.kernel_x.take(tap);
        const float* corner = footprint_ + (static_cast<int>(tap) * tiling_.x.footprint + in_row);
#pragma unroll
        for (int i = 0; i < Blocks * 2; ++i) {
          const int cell = lane_row(i / 2, i % 2);
          const int offset = row_of(cell) * tiling_.y.stride * tiling_.x.footprint + column_of(cell) * tiling_.x.stride;
          values[i / 2][i % 2].lane[term] = exists ? corner[offset] : 0;
        }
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
    for (int block = warp(); block < tiling_.feature_blocks(); block += warps) {
      LaneValues<Blocks> values;
      find_activity(block, values);
      keep(values, code_, block);
    }
  }

  __device__ void project(int feature_block, LaneValues<Blocks>& sums) const {
    multiply(windows_, io_.forward + feature_block * tiling_.tap_blocks(), tiling_.tap_blocks(), sums);
  }

  __device__ void reconstruct() const {
    for (int block = warp(); block < tiling_.tap_blocks(); block += warps) {
      LaneValues<Blocks> sums;
      multiply(code_, io_.backward + block * tiling_.feature_blocks(), tiling_.feature_blocks(), sums);
#pragma unroll
      for (int i = 0; i < Blocks * 2; ++i)
        sums[i / 2][i % 2].store(patches_ +
                                 (lane_row(i / 2, i % 2) * tiling_.patch_pitch() + block * block_side + lane_term()));
    }
  }

  /// Each pixel of the footprint sums the patches that lie on it.
  __device__ void overlay_patches(float* piece) const {
    constexpr int together = 4;
    const CodingAxis& y = tiling_.y;
    const CodingAxis& x = tiling_.x;
    const int to_left = x.stride - tiling_.patch_pitch();
    for (int i = threadIdx.x; i < tiling_.footprint(); i += block_threads) {
      unsigned pixel_y = i;
      const int pixel_x = io_.footprint_x.take(pixel_y);
      const Overlap rows = overlap(static_cast<int>(pixel_y), y, io_.stride_y);
      const Overlap columns = overlap(pixel_x, x, io_.stride_x);
      const float* patch =
          patches_ + ((rows.last * x.tile + columns.last) * tiling_.patch_pitch() + rows.tap * x.kernel + columns.tap);
      float sum = 0;
      for (int row = 0; row < rows.count; ++row, patch += y.stride * x.kernel - x.tile * tiling_.patch_pitch()) {
#pragma unroll 1
        for (int first = 0; first < columns.count; first += together) {
          float parts[together];
#pragma unroll
          for (int j = 0; j < together; ++j) parts[j] = first + j < columns.count ? patch[(first + j) * to_left] : 0;
          sum += (parts[0] + parts[1]) + (parts[2] + parts[3]);
        }
      }
      piece[i] = sum;
    }
  }

 private:
  static constexpr int warps = block_threads / warp_size;

  struct Pixel {
    float parts[4] = {};
    float excitatory = 0;
    float inhibitory = 0;
    bool owned = false;
    int y = 0;
    int x = 0;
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

  // The way to the other tile whose footprint has this pixel: -1, 1, or 0 for none.
  __device__ static int neighbour(int pixel, int tile, const CodingAxis& axis) {
    if (pixel >= axis.pitch) return tile + 1 < axis.tiles ? 1 : 0;
    return tile > 0 && pixel + axis.pitch < axis.footprint ? -1 : 0;
  }

  __device__ Pixel load_pixel(const float* piece, int i) const {
    const CodingAxis& y = tiling_.y;
    const CodingAxis& x = tiling_.x;
    unsigned own_y = i;
    const int own_x = io_.footprint_x.take(own_y);
    Pixel pixel;
    pixel.y = tile_y_ * y.pitch + static_cast<int>(own_y) - y.padding;
    pixel.x = tile_x_ * x.pitch + own_x - x.padding;
    const bool exists =
        i < tiling_.footprint() && pixel.y >= 0 && pixel.y < y.length && pixel.x >= 0 && pixel.x < x.length;
    const int down = neighbour(static_cast<int>(own_y), tile_y_, y);
    const int right = neighbour(own_x, tile_x_, x);
    const Index to_row = down * (Index{x.tiles} * tiling_.footprint() - y.pitch * x.footprint);
    const int to_column = right * (tiling_.footprint() - x.pitch);
    const bool has_parts = exists && piece != nullptr;
    pixel.owned = exists && down != 1 && right != 1;
    if (has_parts) pixel.parts[0] = __ldcg(piece + i);
    if (has_parts && right != 0) pixel.parts[1] = __ldcg(piece + (i + to_column));
    if (has_parts && down != 0) pixel.parts[2] = __ldcg(piece + to_row + i);
    if (has_parts && down != 0 && right != 0) pixel.parts[3] = __ldcg(piece + to_row + (i + to_column));
    if (exists && io_.error_channels[0]) pixel.excitatory = *io_.error_channels[0].at(sample_, pixel.y, pixel.x);
    if (exists && io_.error_channels[1]) pixel.inhibitory = *io_.error_channels[1].at(sample_, pixel.y, pixel.x);
    return pixel;
  }

  __device__ static void keep(const LaneValues<Blocks>& values, const SplitFactor& factor, int block) {
    const float scale = split(values, factor.blocks + block * Blocks);
    if (lane_index() == 0) factor.scales[block] = scale;
  }

  __device__ static int warp() { return static_cast<int>(threadIdx.x / warp_size); }
  __device__ int row_of(int cell) const { return cell >> io_.tile_x_bits; }
  __device__ int column_of(int cell) const { return cell & (tiling_.x.tile - 1); }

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
