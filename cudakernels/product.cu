// The product of two layers. Its matrices are small and many, so a warp takes 32 × 32 results of one of them.

#include "compute/ops/product.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"

namespace gsyn::cuda {
namespace {

constexpr int side = warp_size;
constexpr int warps = 4;
constexpr int lane_rows = 8;
constexpr int lane_columns = 4;

// A row for each term. The padding keeps vectors aligned, and spreads a column over the banks.
struct alignas(16) Tile {
  float of[side][side + 4];
};

struct Operands {
  Product op;
  View<const void> first;
  View<const void> second;
  View<float> out;
  BlendIn<float> blend;
  int row_tiles;
  int column_tiles;
  Index tiles;
};

// Each lane finds the place of one cell, and then reads its own feature of all 32.
__device__ void stage(const HeadMatrices& matrices, const View<const void>& in, Index element, int head, int first_cell,
                      int first_feature, bool cells_are_terms, Tile& tile) {
  const int lane = static_cast<int>(threadIdx.x) % warp_size;
  const int cells = min(static_cast<int>(in.extent().cells()) - first_cell, side);
  const bool has_feature = first_feature + lane < matrices.width;
  const Index start = matrices.start(in.layout, element, head, first_cell + min(lane, cells - 1)) + first_feature;
  float values[side];
  if (matrices.packed.most == 1 && first_feature + side <= matrices.width) {
    const std::uint32_t word = PackedReader{static_cast<const std::uint32_t*>(in.buffer)}.bits(start);
    const std::uint32_t own = lane < cells ? word : 0;
#pragma unroll
    for (int cell = 0; cell < side; ++cell)
      values[cell] = (__shfl_sync(whole_warp, own, cell) >> lane & 1U) != 0 ? 1 : 0;
  } else {
#pragma unroll
    for (int cell = 0; cell < side; ++cell) {
      const Index place = __shfl_sync(whole_warp, start, cell) + lane;
      values[cell] = has_feature && cell < cells ? matrices.read(in.buffer, place) : 0;
    }
  }
#pragma unroll
  for (int cell = 0; cell < side; cell += 4) {
    if (!cells_are_terms)
      *reinterpret_cast<float4*>(&tile.of[lane][cell]) = {values[cell], values[cell + 1], values[cell + 2],
                                                          values[cell + 3]};
#pragma unroll
    for (int i = cell; cells_are_terms && i < cell + 4; ++i) tile.of[i][lane] = values[i];
  }
}

__global__ void __launch_bounds__(warps* warp_size) product_kernel(const __grid_constant__ Operands all) {
  __shared__ Tile tiles[warps][2];
  const int warp = static_cast<int>(threadIdx.x) / warp_size;
  const int lane = static_cast<int>(threadIdx.x) % warp_size;
  const Index number = Index{blockIdx.x} * warps + warp;
  if (number >= all.tiles) return;
  const Product& op = all.op;
  const int per_matrix = all.row_tiles * all.column_tiles;
  const Index matrix = number / per_matrix;
  const Index element = matrix / op.heads;
  const auto head = static_cast<int>(matrix % op.heads);
  const int first_row = static_cast<int>(number % per_matrix) / all.column_tiles * side;
  const int first_column = static_cast<int>(number % per_matrix) % all.column_tiles * side;
  const int own_row = lane / (side / lane_columns) * lane_rows;
  const int own_column = lane % (side / lane_columns) * lane_columns;
  Tile& left = tiles[warp][0];
  Tile& right = tiles[warp][1];

  await_earlier_kernels();
  float sums[lane_rows][lane_columns] = {};
  for (int term = 0; term < op.first.columns(all.first.extent()); term += side) {
    const bool turns_first = op.first.transposed;
    const bool turns_second = op.second.transposed;
    __syncwarp();
    stage(op.first, at_own_step(all.first), element, head, turns_first ? term : first_row,
          turns_first ? first_row : term, turns_first, left);
    stage(op.second, at_own_step(all.second), element, head, turns_second ? first_column : term,
          turns_second ? term : first_column, !turns_second, right);
    __syncwarp();
#pragma unroll 8
    for (int k = 0; k < side; ++k) {
#pragma unroll
      for (int i = 0; i < lane_rows; ++i) {
#pragma unroll
        for (int j = 0; j < lane_columns; ++j) sums[i][j] += left.of[k][own_row + i] * right.of[k][own_column + j];
      }
    }
  }

  // Through shared memory, so that a warp writes whole rows.
  __syncwarp();
#pragma unroll
  for (int i = 0; i < lane_rows; ++i)
    *reinterpret_cast<float4*>(&left.of[own_row + i][own_column]) = {sums[i][0], sums[i][1], sums[i][2], sums[i][3]};
  __syncwarp();
  const View<float> out = at_own_step(all.out);
  const int rows = min(static_cast<int>(out.extent().cells()) - first_row, side);
  const Index start = op.result.start(out.layout, element, head, first_row + min(lane, rows - 1)) + first_column;
#pragma unroll 8
  for (int row = 0; row < side; ++row) {
    const Index place = __shfl_sync(whole_warp, start, row) + lane;
    if (row < rows && first_column + lane < op.result.width) all.blend.store(out.buffer[place], left.of[row][lane]);
  }
}

}  // namespace

void add_product_kernels(KernelTable& table, cudaStream_t stream) {
  table.add_blocked<Product>(native_route, [stream](const Product& op, const Binding& io, Blend blend) {
    const Dims& extent = io.outputs[0].extent();
    const Index row_tiles = ceil_div(extent.cells(), side);
    const Index column_tiles = ceil_div(op.result.width, side);
    blend.alpha *= op.first.unit() * op.second.unit();
    const Operands all{op,
                       io.inputs[0],
                       io.inputs[1],
                       io.output(0),
                       blend,
                       static_cast<int>(row_tiles),
                       static_cast<int>(column_tiles),
                       extent.n * op.heads * row_tiles * column_tiles};
    const dim3 blocks(grid_blocks(ceil_div(all.tiles, warps)), static_cast<unsigned>(io.steps));
    launch(stream, {blocks, warps * warp_size}, product_kernel, all);
  });
}

}  // namespace gsyn::cuda
