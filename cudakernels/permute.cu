// NHWC to NCHW and back through shared-memory tiles, so that both sides are read and written in whole lines.

#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"

namespace gsyn::cuda {
namespace {

constexpr int tile_side = 64;

// Below this many features or cells most of a tile is empty, and a plain copy's scattered side stays in cache.
constexpr Index smallest_tiled_extent = 8;

// The elements that a thread moves at once, where they are aligned.
constexpr int wide = 4;

// Elements are moved as words of their size.
template <class Word>
struct Permutation {
  const Word* in;
  Word* out;
  bool to_planar;
  Layout interleaved;   // the side with contiguous features, which may be cropped
  Index planar_offset;  // where the packed NCHW side starts
  Positions cells;
  Positions tiles;  // samples, tiles along the cells (x) and tiles along the features (f)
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

// The padding moves each line on by a bank of shared memory.
template <class Word>
using Tile = Word[tile_side][tile_side + std::max<int>(4 / sizeof(Word), 1)];

template <int Width, class Word>
__device__ void load_tile(const Word* in, const TileSide& side, Tile<Word>& tile) {
  using Mine = Share<Width>;
  const int column = Mine::column();
  Packed<Word, Width> values[Mine::passes] = {};
#pragma unroll
  for (int pass = 0; pass < Mine::passes; ++pass) {
    if (Mine::line(pass) < side.lines && column < side.columns)
      values[pass] = Packed<Word, Width>::load(in + side.line_starts[Mine::line(pass)] + column);
  }
#pragma unroll
  for (int pass = 0; pass < Mine::passes; ++pass) {
#pragma unroll
    for (int i = 0; i < Width; ++i) tile[Mine::line(pass)][column + i] = values[pass].element[i];
  }
}

template <int Width, class Word>
__device__ void store_tile_transposed(const Tile<Word>& tile, const TileSide& side, Word* out) {
  using Mine = Share<Width>;
  const int column = Mine::column();
#pragma unroll
  for (int pass = 0; pass < Mine::passes; ++pass) {
    const int line = Mine::line(pass);
    if (line >= side.lines || column >= side.columns) continue;
    Packed<Word, Width> values;
#pragma unroll
    for (int i = 0; i < Width; ++i) values.element[i] = tile[column + i][line];
    values.store(out + side.line_starts[line] + column);
  }
}

template <class Word, int InWidth, int OutWidth>
__global__ void __launch_bounds__(block_threads) permute_kernel(const __grid_constant__ Permutation<Word> p) {
  __shared__ Tile<Word> tile;
  __shared__ Index starts[2][tile_side];  // of the cells, and of the features
  const Dims& extent = p.interleaved.extent;
  const Dims which = p.tiles[blockIdx.x];
  const Index first_cell = which.x * tile_side;
  const Index first_feature = which.f * tile_side;

  if (const int i = static_cast<int>(threadIdx.x); i < tile_side) {
    const Dims cell = p.cells[min(first_cell + i, extent.cells() - 1)];
    starts[0][i] = p.interleaved.at({which.n, cell.z, cell.y, cell.x, first_feature});
    starts[1][i] = p.planar_offset + (which.n * extent.f + first_feature + i) * extent.cells() + first_cell;
  }
  __syncthreads();
  const int cells = static_cast<int>(std::min(Index{tile_side}, extent.cells() - first_cell));
  const int features = static_cast<int>(std::min(Index{tile_side}, extent.f - first_feature));
  const auto side = [&](bool planar) {
    return TileSide{starts[planar ? 1 : 0], planar ? features : cells, planar ? cells : features};
  };
  await_earlier_kernels();
  load_tile<InWidth>(p.in, side(!p.to_planar), tile);
  __syncthreads();
  store_tile_transposed<OutWidth>(tile, side(p.to_planar), p.out);
}

template <class Word>
bool try_direction(cudaStream_t stream, const View<const void>& in, const View<void>& out, bool to_planar) {
  const Layout& interleaved = to_planar ? in.layout : out.layout;
  const Layout& planar = to_planar ? out.layout : in.layout;
  const Dims& extent = interleaved.extent;
  const Positions tiles({extent.n, 1, 1, ceil_div(extent.cells(), tile_side), ceil_div(extent.f, tile_side)});
  if (interleaved.stride.f != 1 || !planar.is_nchw() || grid_blocks(tiles.count()) != tiles.count()) return false;

  const bool wide_interleaved = interleaved.has_feature_vectors(wide);
  const bool wide_planar = planar.offset % wide == 0 && extent.cells() % wide == 0;
  constexpr std::array kernels{permute_kernel<Word, 1, 1>, permute_kernel<Word, 1, wide>, permute_kernel<Word, wide, 1>,
                               permute_kernel<Word, wide, wide>};
  const bool wide_in = to_planar ? wide_interleaved : wide_planar;
  const bool wide_out = to_planar ? wide_planar : wide_interleaved;
  launch(stream, {grid_blocks(tiles.count())}, kernels[(wide_in ? 2 : 0) + (wide_out ? 1 : 0)],
         Permutation<Word>{in.as<Word>().buffer, out.as<Word>().buffer, to_planar, interleaved, planar.offset,
                           Positions(Dims::of(1, extent.space(), 1)), tiles});
  return true;
}

// The features of an image are few, so a thread takes a cell.
struct CellBody {
  View<const float> in;
  View<float> out;

  __device__ void operator()(const Dims& at) const {
    const float* from = &in[at];
    float* to = &out[at];
    float values[smallest_tiled_extent];
#pragma unroll
    for (int f = 0; f < smallest_tiled_extent; ++f) values[f] = f < in.extent().f ? from[f * in.stride().f] : 0;
#pragma unroll
    for (int f = 0; f < smallest_tiled_extent; ++f) {
      if (f < in.extent().f) to[f] = values[f];
    }
  }
};

}  // namespace

bool try_permute(cudaStream_t stream, const View<const void>& in, const View<void>& out) {
  if (const Dims& extent = out.extent(); extent.f > 1 && extent.f < smallest_tiled_extent && in.layout.is_planar() &&
                                         out.stride().f == 1 && out.layout.type == ElementType::float32) {
    for_each(stream, Dims::of(extent.n, extent.space(), 1), CellBody{in.as<float>(), out.as<float>()});
    return true;
  }
  if (std::min(out.extent().f, out.extent().cells()) < smallest_tiled_extent) return false;
  const auto try_as = [&]<class Word>(Word) {
    return element_bytes(out.layout.type) == sizeof(Word) &&
           (try_direction<Word>(stream, in, out, true) || try_direction<Word>(stream, in, out, false));
  };
  return try_as(std::uint32_t{}) || try_as(std::uint16_t{}) || try_as(std::uint64_t{}) || try_as(std::uint8_t{});
}

}  // namespace gsyn::cuda
