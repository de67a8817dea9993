// The kernel that stands behind every other convolution. It takes any type, geometry and layout, and needs no
// workspace. Each pass is a matrix product for each group, whose factors it gathers as it goes.

#include "compute/ops/linear.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"

namespace gsyn::cuda {
namespace {

constexpr int tile_side = 64;
constexpr int tile_depth = 16;
// A thread has this many rows, and as many columns.
constexpr int own = 4;
constexpr int side_threads = tile_side / own;
// Sums move to double after this many terms. Until then, a float holds a sum of int8 products exactly.
constexpr int most_narrow_terms = 256;

enum class Pass { forward, input_gradient, weight_gradient };

// A term is a tap and a feature in the first two passes, and an output cell in the last. A row is the other of the
// two. A column is a feature of the result.
template <class T, class Result>
struct Product {
  Pass pass;
  Window window;
  View<const T> first;
  View<const T> second;
  View<Result> out;
  Blend blend;
  Positions rows;
  Positions terms;
  Index columns;
  Index first_features;  // of one group
  Positions tiles;       // groups (y), tiles of rows (x) and of columns (f)

  __device__ Wide<T> left(const Dims& row, const Dims& term, Index group) const {
    const Dims& cell = pass == Pass::weight_gradient ? term : row;
    const Dims& tap = pass == Pass::weight_gradient ? row : term;
    Dims at{cell.n, window.z().cell(cell.z, tap.z), window.y().cell(cell.y, tap.y), window.x().cell(cell.x, tap.x),
            group * first_features + tap.f};
    if (pass == Pass::input_gradient) {
      at.z = window.z().output(cell.z, tap.z, first.extent().z);
      at.y = window.y().output(cell.y, tap.y, first.extent().y);
      at.x = window.x().output(cell.x, tap.x, first.extent().x);
    }
    return first.extent().holds_cell(at) ? static_cast<Wide<T>>(first[at]) : 0;
  }

  __device__ Wide<T> right(Dims term, Index column, Index group) const {
    if (pass == Pass::forward) term.n = group * columns + column;
    if (pass == Pass::input_gradient) term = {group * first_features + term.f, term.z, term.y, term.x, column};
    if (pass == Pass::weight_gradient) term.f = group * columns + column;
    return second[term];
  }

  __device__ Result& result(Dims row, Index column, Index group) const {
    (pass == Pass::weight_gradient ? row.n : row.f) = group * columns + column;
    return out[row];
  }
};

template <class T, class Result>
__global__ void __launch_bounds__(block_threads) product_kernel(const __grid_constant__ Product<T, Result> product) {
  using Number = Wide<T>;
  __shared__ Lanes<own, Number> left[tile_depth][side_threads + 1];
  __shared__ Lanes<own, Number> right[tile_depth][side_threads + 1];
  __shared__ Index row_positions[tile_side][5];
  const Dims tile = product.tiles[blockIdx.x];
  const Index group = tile.y;
  const int low = static_cast<int>(threadIdx.x) % side_threads;
  const int high = static_cast<int>(threadIdx.x) / side_threads;
  const Index first_row = tile.x * tile_side + high * own;
  const auto row = [&](int i) -> Dims& { return reinterpret_cast<Dims&>(row_positions[high * own + i]); };
  if (low < own) row(low) = product.rows[min(first_row + low, product.rows.count() - 1)];
  __syncthreads();

  double totals[own][own] = {};
  for (Index start = 0; start < product.terms.count(); start += most_narrow_terms) {
    Number sums[own][own] = {};
    const Index end = min(start + most_narrow_terms, product.terms.count());
    for (Index first_term = start; first_term < end; first_term += tile_depth) {
      const bool exists = first_term + low < end;
      const Dims term = product.terms[exists ? first_term + low : 0];
      Lanes<own, Number> of_rows;
      Lanes<own, Number> of_columns;
#pragma unroll
      for (int i = 0; i < own; ++i) {
        const Index column = tile.f * tile_side + high * own + i;
        of_rows.lane[i] = exists ? product.left(row(i), term, group) : 0;
        of_columns.lane[i] = exists && column < product.columns ? product.right(term, column, group) : 0;
      }
      left[low][high] = of_rows;
      right[low][high] = of_columns;
      __syncthreads();
#pragma unroll 4
      for (int k = 0; k < tile_depth; ++k) {
        const Lanes<own, Number> a = left[k][high];
        const Lanes<own, Number> b = right[k][low];
#pragma unroll
        for (int i = 0; i < own * own; ++i) sums[i / own][i % own] += a.lane[i / own] * b.lane[i % own];
      }
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < own * own; ++i) totals[i / own][i % own] += sums[i / own][i % own];
  }
#pragma unroll
  for (int i = 0; i < own * own; ++i) {
    const Index column = tile.f * tile_side + low * own + i % own;
    if (first_row + i / own < product.rows.count() && column < product.columns)
      product.blend.store(product.result(row(i / own), column, group), totals[i / own][i % own]);
  }
}

template <class T, class Result>
void multiply(cudaStream_t stream, Pass pass, const Conv& op, const Binding& io, Blend blend) {
  const bool of_weights = pass == Pass::weight_gradient;
  const Dims& narrow_or_result = (of_weights ? io.inputs[1].extent() : io.outputs[0].extent());
  const Index first_features = io.inputs[0].extent().f / op.groups;
  const Index columns = narrow_or_result.f / op.groups;
  const Positions cells(Dims::of(narrow_or_result.n, narrow_or_result.space(), 1));
  const Positions taps(Dims::of(1, op.window.kernel(), first_features));
  const Positions& rows = of_weights ? taps : cells;
  const Positions tiles({1, 1, op.groups, ceil_div(rows.count(), tile_side), ceil_div(columns, tile_side)});
  product_kernel<<<grid_blocks(tiles.count()), block_threads, 0, stream>>>(
      Product<T, Result>{pass, op.window, io.input<T>(0), io.input<T>(1), io.output<Result>(0), blend, rows,
                         of_weights ? cells : taps, columns, first_features, tiles});
  GSYN_CHECK(cudaGetLastError());
}

void run_pass(cudaStream_t stream, Pass pass, const Conv& op, const Binding& io, Blend blend) {
  const ElementType type = io.inputs[0].layout.type;
  if (type == ElementType::int8) return multiply<std::int8_t, std::int32_t>(stream, pass, op, io, blend);
  with_floating(type, [&]<class T>(T) { multiply<T, T>(stream, pass, op, io, blend); });
}

}  // namespace

void add_general_conv_kernels(KernelTable& table, cudaStream_t stream) {
  table.add_direct<Conv>(native_route, std::bind_front(run_pass, stream, Pass::forward));
  table.add_direct<ConvTranspose>(native_route, [stream](const ConvTranspose& op, const Binding& io, Blend blend) {
    run_pass(stream, Pass::input_gradient, op.forward, io, blend);
  });
  table.add_direct<ConvWeightGradient>(native_route,
                                       [stream](const ConvWeightGradient& op, const Binding& io, Blend blend) {
                                         run_pass(stream, Pass::weight_gradient, op.forward, io, blend);
                                       });
}

}  // namespace gsyn::cuda
