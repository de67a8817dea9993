#pragma once

// From a tile of the code to its piece of the reconstruction, and from the pieces to their sum.

#include "cudakernels/coding/tile.cuh"

namespace gsyn::cuda {

template <class Known>
__device__ void load_code(const CodingTile<Known>& tile, const Sheet<float>& activity,
                          typename CodingTile<Known>::Values& values) {
  constexpr CodingTiling t = Known::tiling;
  constexpr int width = CodingTile<Known>::width;
#pragma unroll
  for (int pass = 0; pass < t.passes; ++pass) {
#pragma unroll
    for (float& value : values[pass]) value = 0;
    if (tile.job(pass) >= t.project_jobs) continue;
    tile.for_each_stored(activity, tile.job(pass), [&](int place, const float* address) {
      const Lanes<width> own = Lanes<width>::load(address);
#pragma unroll
      for (int r = 0; r < width; ++r) values[pass][place + 2 * r] = own.lane[r];
    });
  }
}

/// Takes the start of shared memory, once every thread has come.
template <class Known>
__device__ CellFactor split_code(const CodingTile<Known>& tile, const typename CodingTile<Known>::Values& values,
                                 std::byte* shared) {
  constexpr CodingTiling t = Known::tiling;
  constexpr int row_bytes = 2 * t.reconstruct_steps * core_bytes;
  float largest = 0;
#pragma unroll
  for (int i = 0; i < t.passes * t.cells / 2; ++i)
    largest = fmaxf(largest, fabsf(values[i / (t.cells / 2)][i % (t.cells / 2)]));
  const HalfScale scale = tile.common_scale(largest);
#pragma unroll
  for (int pass = 0; pass < t.passes; ++pass) {
    const int feature = tile.job(pass) * product_rows + lane_row();
    if (feature >= t.reconstruct_steps * step_terms) continue;
    auto* own = reinterpret_cast<unsigned*>(
        shared + (feature / core_side * core_bytes + lane_cell() * 16 + feature % core_side * 2));
#pragma unroll
    for (int cell = 0; cell < t.cells / 4; ++cell) {
      const float* pair = &values[pass][CodingTile<Known>::Neurons::place(cell, 0)];
      unsigned* high = own + (cell / 2 * row_bytes + cell % 2 * 16) / 4;
      const HalfParts parts = HalfParts::of(pair[0] * scale.factor(), pair[2] * scale.factor());
      high[0] = parts.high;
      high[t.code_bytes / 4] = parts.low;
    }
  }
  publish_factor();
  return {shared_address(shared), t.code_bytes, row_bytes, scale.inverse()};
}

/// Leaves [row of a line, cell of that row, slot].
template <class Known>
__device__ void find_lines(const CodingTile<Known>& tile, const SplitWeights& weights, int chunk,
                           const CellFactor& code, float* lines) {
  constexpr CodingTiling t = Known::tiling;
  using Stream = WeightStream<t.reconstruct_steps, t.reconstruct_batch()>;
  const auto stream_of = [&](int job) {
    return Stream(weights, (chunk * t.reconstruct_jobs + min(job, t.reconstruct_jobs - 1)) * t.run);
  };
  Stream stream = stream_of(tile.warpgroup);
  __syncthreads();
#pragma unroll 1
  for (int job = tile.warpgroup; job < t.reconstruct_jobs; job += t.warpgroups) {
    float line[4 * t.line_rows] = {};
#pragma unroll
    for (int below = 0; below < t.run; ++below)
      stream.template add_product<t.cells>(code, below + 1 == t.run, line + 4 * below);
    if (job + t.warpgroups < t.reconstruct_jobs) stream = stream_of(job + t.warpgroups);
    const int slot = job * product_rows + lane_row();
    float* own = lines + (lane_cell() * t.slot_pitch + slot);
#pragma unroll
    for (int cell = 0; cell < 2 * t.line_rows; ++cell) {
      const float* pair = line + CodingTile<Known>::Neurons::place(cell, 0);
      if (slot < t.slots) Lanes<2>{pair[0], pair[2]}.store(own + (cell / 2 * core_side + cell % 2) * t.slot_pitch);
    }
    if (t.reconstruct_jobs <= t.warpgroups) break;
  }
}

/// Each pixel of the footprint sums the slots that lie on it. Calls keep(its place in the piece, the sum).
template <class Known, class Keep>
__device__ void overlay_lines(const float* lines, int chunk, const Keep& keep) {
  constexpr CodingTiling t = Known::tiling;
  constexpr int windows = t.x.reach < t.x.tile ? t.x.reach : t.x.tile;
  constexpr int line_height = t.y.tile + t.run - 1;
  constexpr int to_left = t.x.stride * t.chunk - t.slot_pitch;
  constexpr int to_next_run = t.y.stride * t.x.kernel * t.chunk - t.run * t.x.tile * t.slot_pitch;
  // The runs that can lie on one pixel.
  constexpr int runs = std::min(+t.runs, pieces_in(line_height, t.run));
  constexpr int loads = runs * windows;
  constexpr int columns = t.x.footprint * t.chunk;
  constexpr Walk walk = Walk::of(columns, t.y.footprint, t.threads);
  if (threadIdx.x >= walk.rows * walk.columns) return;
#pragma unroll 1
  for (unsigned column = threadIdx.x % walk.columns; column < columns; column += walk.columns) {
    const auto x = static_cast<int>(column / t.chunk);
    const auto feature = static_cast<int>(column % t.chunk);
    if (t.depth % t.chunk != 0 && chunk * t.chunk + feature >= t.depth) continue;
    const int cell = min(x / t.x.stride, t.x.tile - 1);
    const int tap = x - cell * t.x.stride;
    const int count = min((t.x.kernel - tap + t.x.stride - 1) / t.x.stride, cell + 1);
    const float* const of_column = lines + (cell * t.slot_pitch + tap * t.chunk + feature);
#pragma unroll(loads <= 16 ? 2 : 1)
    for (unsigned y = threadIdx.x / walk.columns; y < t.y.footprint; y += walk.rows) {
      const auto row = static_cast<int>(y / t.y.stride);
      const int first_run = runs == t.runs ? 0 : max(min(row / t.run, t.runs - 1) - runs + 1, 0);
      const float* const first = of_column + (row * t.x.tile * t.slot_pitch + first_run * to_next_run +
                                              static_cast<int>(y % t.y.stride) * t.x.kernel * t.chunk);
      float sum = 0;
#pragma unroll(loads <= 128 ? runs : 1)
      for (int run = 0; run < runs; ++run) {
        const int own = t.runs == 1 || static_cast<unsigned>(row - (first_run + run) * t.run) < line_height ? count : 0;
        float parts[windows];
#pragma unroll
        for (int left = 0; left < windows; ++left)
          parts[left] = left < own ? first[run * to_next_run + left * to_left] : 0;
#pragma unroll
        for (int left = 1; left < windows; ++left) parts[0] += parts[left];
        sum += parts[0];
      }
      keep((y * t.x.footprint + x) * t.depth + chunk * t.chunk + feature, sum);
    }
  }
}

/// All threads must call it.
template <class Known, class Keep>
__device__ void reconstruct(const CodingTile<Known>& tile, const typename CodingTile<Known>::Values& values,
                            const SplitWeights& weights, int chunk, std::byte* shared, const Keep& keep) {
  auto* lines = reinterpret_cast<float*>(shared + 2 * Known::tiling.code_bytes);
  find_lines(tile, weights, chunk, split_code(tile, values, shared), lines);
  __syncthreads();
  overlay_lines<Known>(lines, chunk, keep);
}

/// The pieces of one batch element that lie on a value of the error. Any thread adds them in the same order.
template <class Known>
struct Overlap {
  static constexpr CodingTiling t = Known::tiling;
  static constexpr int count = t.y.overlaps * t.x.overlaps;

  float parts[count];
  int last_y;  ///< of the tiles
  int last_x;

  /// The position counts from the corner of the padding.
  __device__ void load(const float* pieces, unsigned y, unsigned x, int feature, bool exists) {
    last_y = min(static_cast<int>(y / t.y.pitch), t.y.tiles - 1);
    last_x = min(static_cast<int>(x / t.x.pitch), t.x.tiles - 1);
    const int own_y = static_cast<int>(y) - last_y * t.y.pitch;
    const int own_x = static_cast<int>(x) - last_x * t.x.pitch;
    const float* last =
        pieces + ((last_y * t.x.tiles + last_x) * t.piece() + (own_y * t.x.footprint + own_x) * t.depth + feature);
    constexpr int to_above = t.y.pitch * t.x.footprint * t.depth - t.x.tiles * t.piece();
    constexpr int to_left = t.x.pitch * t.depth - t.piece();
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const int above = i / t.x.overlaps;
      const int left = i % t.x.overlaps;
      const bool is_there = exists & (above <= last_y) & (own_y + above * t.y.pitch < t.y.footprint) &
                            (left <= last_x) & (own_x + left * t.x.pitch < t.x.footprint);
      parts[i] = is_there ? __ldcg(last + (above * to_above + left * to_left)) : 0;
    }
  }

  __device__ float sum() const {
    float all = parts[0];
#pragma unroll
    for (int i = 1; i < count; ++i) all += parts[i];
    return all;
  }
};

struct ReconstructOperands {
  Sheet<float> code;
  SplitWeights weights;
  float* pieces;
  Sheet<float> result;
  BlendIn<float> blend;
};

/// The grid's y is the chunk.
template <class Known>
__global__ void __launch_bounds__(Known::tiling.threads, Known::tiling.residents)
    reconstruct_kernel(const __grid_constant__ ReconstructOperands io) {
  extern __shared__ __align__(core_bytes) std::byte shared[];
  const CodingTile<Known> tile{blockIdx.x};
  typename CodingTile<Known>::Values values;
  await_earlier_kernels(false);
  load_code(tile, io.code, values);
  float* const piece = io.pieces + Index{blockIdx.x} * Known::tiling.piece();
  reconstruct(tile, values, io.weights, static_cast<int>(blockIdx.y), shared,
              [&](unsigned i, float sum) { piece[i] = sum; });
}

template <class Known>
__global__ void __launch_bounds__(block_threads) sum_pieces_kernel(const __grid_constant__ ReconstructOperands io) {
  constexpr CodingTiling t = Known::tiling;
  constexpr int row_length = t.x.length * t.depth;
  constexpr int blocks = pieces_in(t.y.length * row_length, block_threads);
  const auto sample = static_cast<int>(blockIdx.x / blocks);
  const unsigned i = blockIdx.x % blocks * block_threads + threadIdx.x;
  await_earlier_kernels();
  if (i >= t.y.length * row_length) return;
  float* const result = io.result.sample(sample) + (i / row_length * io.result.row_stride + i % row_length);
  const float old = io.blend.beta == 0 ? 0 : *result;
  Overlap<Known> overlap;
  overlap.load(io.pieces + Index{sample} * t.tiles() * t.piece(), i / row_length + t.y.padding,
               i % row_length / t.depth + t.x.padding, static_cast<int>(i % t.depth), true);
  *result = io.blend.mix(overlap.sum(), old);
}

}  // namespace gsyn::cuda
