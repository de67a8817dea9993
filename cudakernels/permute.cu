// NHWC to NCHW and back through shared-memory tiles, so that both sides are read and written in whole lines.

#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"

namespace gsyn::cuda {
namespace {

constexpr int tile_side = 64;

// Below this many features or cells most of a tile is empty, and a plain copy's scattered side stays in cache.
constexpr Index smallest_tiled_extent = 8;

struct Permutation {
  const float* in;
  float* out;
  Layout interleaved;   // the side with contiguous features, which may be cropped
  Index planar_offset;  // where the packed NCHW side starts
  Blend blend;
  Dims tiles;  // samples, tiles along the cells (x) and tiles along the features (f)
};

// One thread's share of a tile: `Width` neighbours along the axis that is contiguous in memory, in several lines.
template <int Width>
struct Share {
  static constexpr int threads_per_line = tile_side / Width;
  static constexpr int lines_per_pass = block_threads / threads_per_line;
  static constexpr int passes = tile_side / lines_per_pass;

  __device__ static int column() { return static_cast<int>(threadIdx.x) % threads_per_line * Width; }
  __device__ static int line(int pass) {
    return pass * lines_per_pass + static_cast<int>(threadIdx.x) / threads_per_line;
  }
};

// One side of a tile: where each line starts in the tensor, and how much of the tile lies within the tensor.
struct TileSide {
  const Index* line_starts;
  int lines;
  int columns;
};

using Tile = float[tile_side][tile_side + 1];

template <int Width>
__device__ void load_tile(const float* in, const TileSide& side, Tile& tile) {
  using Mine = Share<Width>;
  const int column = Mine::column();
  Lanes<Width> values[Mine::passes];
#pragma unroll
  for (int pass = 0; pass < Mine::passes; ++pass) {
    const bool inside = Mine::line(pass) < side.lines && column < side.columns;
    values[pass] = inside ? Lanes<Width>::load(in + side.line_starts[Mine::line(pass)] + column) : Lanes<Width>::all(0);
  }
#pragma unroll
  for (int pass = 0; pass < Mine::passes; ++pass) {
#pragma unroll
    for (int i = 0; i < Width; ++i) tile[Mine::line(pass)][column + i] = values[pass].lane[i];
  }
}

template <int Width>
__device__ void store_tile_transposed(const Tile& tile, const TileSide& side, float* out, Blend blend) {
  using Mine = Share<Width>;
  const int column = Mine::column();
#pragma unroll
  for (int pass = 0; pass < Mine::passes; ++pass) {
    const int line = Mine::line(pass);
    if (line >= side.lines || column >= side.columns) continue;
    Lanes<Width> values;
#pragma unroll
    for (int i = 0; i < Width; ++i) values.lane[i] = tile[column + i][line];
    values.blend_into(out + side.line_starts[line] + column, blend);
  }
}

template <bool ToPlanar, int InWidth, int OutWidth>
__global__ void __launch_bounds__(block_threads) permute_kernel(Permutation p) {
  __shared__ Tile tile;
  __shared__ Index cell_starts[tile_side];
  __shared__ Index feature_starts[tile_side];
  const Dims& extent = p.interleaved.extent;
  const Dims which = unravel(blockIdx.x, p.tiles);
  const Index first_cell = which.x * tile_side;
  const Index first_feature = which.f * tile_side;

  if (const int i = static_cast<int>(threadIdx.x); i < tile_side) {
    const Dims cell = unravel(first_cell + i, {1, extent.z, extent.y, extent.x, 1});
    cell_starts[i] = p.interleaved.at({which.n, cell.z, cell.y, cell.x, first_feature});
    feature_starts[i] = p.planar_offset + (which.n * extent.f + first_feature + i) * extent.cells() + first_cell;
  }
  __syncthreads();
  const int cells = static_cast<int>(std::min(Index{tile_side}, extent.cells() - first_cell));
  const int features = static_cast<int>(std::min(Index{tile_side}, extent.f - first_feature));
  const TileSide interleaved{cell_starts, cells, features};
  const TileSide planar{feature_starts, features, cells};
  load_tile<InWidth>(p.in, ToPlanar ? interleaved : planar, tile);
  __syncthreads();
  store_tile_transposed<OutWidth>(tile, ToPlanar ? planar : interleaved, p.out, p.blend);
}

template <bool ToPlanar>
bool try_direction(cudaStream_t stream, const View<const float>& in, const View<float>& out, Blend blend) {
  const Layout& interleaved = ToPlanar ? in.layout : out.layout;
  const Layout& planar = ToPlanar ? out.layout : in.layout;
  const Dims& extent = interleaved.extent;
  const Dims tiles{extent.n, 1, 1, ceil_div(extent.cells(), tile_side), ceil_div(extent.f, tile_side)};
  if (interleaved.stride.f != 1 || !planar.is_nchw() || grid_blocks(tiles.count()) != tiles.count()) return false;

  const bool wide_interleaved = interleaved.has_feature_vectors(vector_width);
  const bool wide_planar = planar.offset % vector_width == 0 && extent.cells() % vector_width == 0;
  constexpr std::array kernels{permute_kernel<ToPlanar, 1, 1>, permute_kernel<ToPlanar, 1, vector_width>,
                               permute_kernel<ToPlanar, vector_width, 1>,
                               permute_kernel<ToPlanar, vector_width, vector_width>};
  const bool wide_in = ToPlanar ? wide_interleaved : wide_planar;
  const bool wide_out = ToPlanar ? wide_planar : wide_interleaved;
  kernels[(wide_in ? 2 : 0) + (wide_out ? 1 : 0)]<<<grid_blocks(tiles.count()), block_threads, 0, stream>>>(
      {in.buffer, out.buffer, interleaved, planar.offset, blend, tiles});
  GSYN_CHECK(cudaGetLastError());
  return true;
}

}  // namespace

bool try_permute(cudaStream_t stream, const View<const float>& in, const View<float>& out, Blend blend) {
  if (std::min(out.extent().f, out.extent().cells()) < smallest_tiled_extent) return false;
  return try_direction<true>(stream, in, out, blend) || try_direction<false>(stream, in, out, blend);
}

}  // namespace gsyn::cuda
