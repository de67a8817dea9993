// ActivityGradient on the tensor cores. Each lane loads its own share of two rows, and splits it in registers with a
// scale for each row and stage. The weights are split beforehand, and pass through a ring.

#include <cub/block/block_reduce.cuh>

#include "compute/ops/linear.hpp"
#include "compute/ops/product_gradients.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"
#include "cudakernels/tiles/weight_ring.cuh"
#include "cudakernels/training/half_parts.cuh"
#include "cudakernels/window_sites.cuh"

namespace gsyn::cuda {
namespace {

constexpr int warpgroups = 3;
constexpr int tile_threads = warpgroups * warpgroup_threads;
constexpr int tile_rows = warpgroups * warpgroup_rows;
constexpr int panel_columns = 64;
constexpr int panel_terms = 16;
/// A stage is so many features of one tap.
constexpr int stage_panels = 2;
constexpr int stage_terms = stage_panels * panel_terms;

struct Shape {
  ImplicitGemm gemm;
  int features;  // of a tap
  int stages;
  int strips;  // of a tile, each as wide as a panel
  int parts;
  int column_tiles;

  __host__ __device__ int stage_bytes() const { return strips * parts * stage_panels * panel_bytes; }
  __host__ __device__ Index tile_bytes() const { return Index{stages} * stage_bytes(); }
  __host__ __device__ int padded_columns() const { return column_tiles * strips * panel_columns; }
  /// A factor for each column follows the panels.
  __host__ __device__ Index panels_bytes() const { return column_tiles * tile_bytes(); }
};

// Where one of 16 terms or columns lies in a panel, so that a lane's four are neighbours in memory.
__device__ int place_in_panel(int i) { return i % 4 / 2 * 8 + i / 4 * 2 + i % 2; }

// A thread block has one column. A stage's panels are ordered by strip, then the low part before the high one.
__global__ void __launch_bounds__(block_threads)
    pack_kernel(const __grid_constant__ Shape shape, const float* weights, std::byte* packed) {
  using Reduce = cub::BlockReduce<float, block_threads>;
  __shared__ Reduce::TempStorage storage;
  __shared__ float largest;
  const auto column = static_cast<int>(blockIdx.x);
  const int taps = static_cast<int>(shape.gemm.depth()) / shape.features;
  await_earlier_kernels();
  float own = 0;
  for (Index k = threadIdx.x; k < shape.gemm.depth(); k += block_threads)
    own = fmaxf(own, fabsf(shape.gemm.weight(weights, 0, column, k)));
  own = Reduce(storage).Reduce(own, [](float a, float b) { return fmaxf(a, b); });
  if (threadIdx.x == 0) largest = own;
  __syncthreads();
  const HalfScale scale(largest);
  if (threadIdx.x == 0) reinterpret_cast<float*>(packed + shape.panels_bytes())[column] = scale.inverse();

  const int strip = column / panel_columns;
  const int line = column % panel_columns / 16 * 16 + place_in_panel(column % 16);
  std::byte* first = packed + strip / shape.strips * shape.tile_bytes() +
                     strip % shape.strips * shape.parts * stage_panels * panel_bytes + line / 8 * 256 + line % 8 * 16;
  for (int term = 2 * static_cast<int>(threadIdx.x); term < shape.stages * stage_terms; term += 2 * block_threads) {
    const int stage = term / stage_terms;
    const int feature = stage / taps * stage_terms + term % stage_terms;
    const auto weight = [&](int f) {
      return f < shape.features ? shape.gemm.weight(weights, 0, column, Index{stage % taps} * shape.features + f) : 0;
    };
    const HalfParts parts = HalfParts::of(weight(feature) * scale.factor(), weight(feature + 1) * scale.factor());
    const int place = place_in_panel(term % panel_terms);
    std::byte* word = first + Index{stage} * shape.stage_bytes() + term % stage_terms / panel_terms * panel_bytes +
                      place / 8 * 128 + place % 8 * 2;
    if (shape.parts > 1) *reinterpret_cast<std::uint32_t*>(word) = parts.low;
    *reinterpret_cast<std::uint32_t*>(word + (shape.parts - 1) * stage_panels * panel_bytes) = parts.high;
  }
}

struct Product {
  Windows windows;
  Unraveller cells;
  Unraveller taps;
  int rows;
  int features;
  int stages;
  int column_tiles;
  const float* in;
  const std::byte* panels;
  const float* column_factors;
  // A strided transpose has the columns of several output cells in each row.
  Windows phases;
  Unraveller by_phases;
  Divisor cell_columns;
  float* out;
  BlendIn<float> blend;
};

class LaneRows {
 public:
  __device__ LaneRows(const Product& p, int first_row) : p_(p) { move_to(first_row); }

  __device__ void move_to(int first_row) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const Site cell = p_.cells(min(first_row + 8 * r, p_.rows - 1));
      corners_[r] = p_.windows.corner(cell.offset, cell.z, cell.y, cell.x);
    }
  }

  /// The taps come first, since they read much the same cells.
  __device__ void load(int stage) {
    const Site place = p_.taps(stage);
    const int feature = place.offset * stage_terms + quad_lane() * vector_width;
    const Site tap = p_.windows.tap(place.z, place.y, place.x, feature);
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const bool holds = p_.windows.holds(corners_[r], tap);
      const auto* first = reinterpret_cast<const float4*>(p_.in + (corners_[r].offset + tap.offset));
#pragma unroll
      for (int i = 0; i < stage_panels; ++i)
        values_[r][i] = holds && feature + i * panel_terms < p_.features ? __ldg(first + i * quad_size) : float4{};
    }
  }

  __device__ void split(RowWords (&high)[stage_panels], RowWords (&low)[stage_panels], float (&factors)[2]) const {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      float largest = 0;
#pragma unroll
      for (const float4& four : values_[r])
        largest = fmaxf(largest, fmaxf(fmaxf(fabsf(four.x), fabsf(four.y)), fmaxf(fabsf(four.z), fabsf(four.w))));
      largest = fmaxf(largest, __shfl_xor_sync(whole_warp, largest, 1));
      const HalfScale scale(fmaxf(largest, __shfl_xor_sync(whole_warp, largest, 2)));
      factors[r] = scale.inverse();
#pragma unroll
      for (int k = 0; k < 2 * stage_panels; ++k) {
        const float4& four = values_[r][k / 2];
        const float by = scale.factor();
        const HalfParts parts =
            k % 2 == 0 ? HalfParts::of(four.x * by, four.y * by) : HalfParts::of(four.z * by, four.w * by);
        high[k / 2][k % 2 * 2 + r] = parts.high;
        low[k / 2][k % 2 * 2 + r] = parts.low;
      }
    }
  }

 private:
  const Product& p_;
  Site corners_[2];
  float4 values_[2][stage_panels];
};

template <int Strips>
__device__ void store(const Product& p, int first_row, int first_column, const Accumulators (&totals)[Strips]) {
  Site corners[2];
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const Site cell = p.cells(min(first_row + 8 * r, p.rows - 1));
    corners[r] = p.phases.corner(cell.offset, cell.z, cell.y, cell.x);
  }
#pragma unroll
  for (int j = 0; j < Strips * 4; ++j) {
    auto rest = static_cast<unsigned>(first_column + j * 16 + quad_lane() * vector_width);
    const auto factors = Lanes<4>::load(p.column_factors + rest);
    const int feature = p.cell_columns.take(rest);
    const Site phase = p.by_phases(rest);
    const Site tap = p.phases.tap(phase.z, phase.y, phase.x, feature);
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      Lanes<4> sums;
#pragma unroll
      for (int i = 0; i < 4; ++i) sums.lane[i] = totals[j / 4][j % 4 * 8 + i / 2 * 4 + 2 * r + i % 2] * factors.lane[i];
      if (first_row + 8 * r < p.rows && phase.offset == 0 && p.phases.holds(corners[r], tap))
        sums.blend_into(p.out + (corners[r].offset + tap.offset), p.blend);
    }
  }
}

// A thread block keeps its tile of columns, and takes several tiles of rows.
template <int Strips, int Parts>
__global__ void __launch_bounds__(tile_threads, 1) product_kernel(const __grid_constant__ Product p) {
  extern __shared__ __align__(128) std::byte slots[];
  __shared__ RingState state;
  constexpr int stage_bytes = Strips * Parts * stage_panels * panel_bytes;
  WeightRing ring({.segments = p.stages * quad_size, .width = stage_bytes / (quad_size * strip_columns * 4)}, state,
                  slots);
  const int column_tile = static_cast<int>(blockIdx.x) % p.column_tiles;
  const int first = static_cast<int>(blockIdx.x) / p.column_tiles * tile_rows;
  const int pitch = static_cast<int>(gridDim.x) / p.column_tiles * tile_rows;
  const auto own = static_cast<int>(threadIdx.x / warp_size * warp_rows + lane_index() / quad_size);
  LaneRows rows(p, first + own);
  await_earlier_kernels(false);
  __syncthreads();
  ring.start(p.panels + Index{column_tile} * p.stages * stage_bytes, (p.rows - first + pitch - 1) / pitch);
  ring.share_among(tile_threads / warp_size);
  __syncthreads();
  rows.load(0);
#pragma unroll 1
  for (int row = first; row < p.rows; row += pitch) {
    Accumulators totals[Strips] = {};
#pragma unroll 1
    for (int stage = 0; stage < p.stages; ++stage) {
      RowWords high[stage_panels];
      RowWords low[stage_panels];
      float factors[2];
      rows.split(high, low, factors);
      const Panels panels = ring.acquire();
#pragma unroll
      for (int strip = 0; strip < Strips; ++strip) {
        // The tensor cores round towards zero, so each stage starts from 0 with its smallest products.
        Accumulators sums;
        const Panels high_weights = panels + ((strip + 1) * Parts - 1) * stage_panels;
        if constexpr (Parts > 1) {
          start_products<Operand::half, stage_panels>(sums, high, panels + strip * Parts * stage_panels, false);
          start_products<Operand::half, stage_panels>(sums, low, high_weights, true);
        }
        start_products<Operand::half, stage_panels>(sums, high, high_weights, Parts > 1);
        if (strip == 0) {
          if (stage + 1 == p.stages) rows.move_to(row + pitch + own);
          rows.load(stage + 1 == p.stages ? 0 : stage + 1);
        }
        await_products(sums);
        if (strip == Strips - 1) ring.release(stage * quad_size, 0);
#pragma unroll
        for (int i = 0; i < accumulator_count; ++i)
          totals[strip][i] = fmaf(sums[i], factors[i / 2 % 2], totals[strip][i]);
      }
    }
    store(p, row + own, column_tile * Strips * panel_columns, totals);
  }
}

Layout flattened(const Layout& layout) {
  return {{layout.extent.n, 1, 1, 1, layout.extent.per_sample()}, {layout.stride.n, 0, 0, 0, 1}, layout.offset};
}

// The output cells of each row, as a window on the output.
Window phases_of(const ImplicitGemm& gemm) {
  Window window;
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const WindowAxis& forward = gemm.transposed.axes[axis];
    window.axes[axis].kernel = gemm.phases[axis];
    window.axes[axis].stride = forward.stride;
    window.axes[axis].padding = forward.padding % forward.stride;
  }
  return window;
}

std::optional<Kernel> plan(const Card& card, const ActivityGradient& op, const Signature& signature) {
  // Below these, most of a stage, a panel or the card is idle.
  constexpr Index least_features = 16;
  constexpr Index least_tiles = 24;
  const std::optional<ImplicitGemm> gemm = ImplicitGemm::of(op.adjoint, signature.inputs[0], signature.outputs[0]);
  if (!gemm || gemm->groups > 1 || !signature.inputs[1].is_nhwc()) return std::nullopt;
  const bool is_dense = gemm->flattens_output;
  if (is_dense && !(signature.inputs[0].has_packed_samples() && signature.outputs[0].has_packed_samples()))
    return std::nullopt;
  const Layout in = is_dense ? flattened(signature.inputs[0]) : signature.inputs[0];
  const Layout out = is_dense ? flattened(signature.outputs[0]) : signature.outputs[0];
  const Window window =
      is_dense ? Window{} : (op.adjoint.is<Conv>() ? op.adjoint.as<Conv>().window : gemm->untransposed());
  const Layout rows = Layout::nhwc(Dims::of(gemm->rows.n, gemm->rows.space(), 1));
  if (!have_vectors(vector_width, in, out) || !offsets_fit(window, in, rows, signature.inputs[1]) ||
      !offsets_fit(phases_of(*gemm), out, rows, signature.inputs[1]))
    return std::nullopt;

  const int strips = gemm->rows.f > panel_columns ? 2 : 1;
  const Shape shape{*gemm,
                    whole(in.extent.f),
                    std::max(whole(window.taps() * ceil_div(in.extent.f, stage_terms)), ring_slots),
                    strips,
                    signature.precision == Precision::float32 ? 2 : 1,
                    whole(ceil_div(gemm->rows.f, strips * panel_columns))};
  const Index row_tiles = ceil_div(gemm->row_count(), tile_rows);
  const Index blocks = shape.column_tiles * std::clamp<Index>(card.multiprocessors / shape.column_tiles, 1, row_tiles);
  const auto multiply = shape.parts == 2 ? (strips == 2 ? product_kernel<2, 2> : product_kernel<1, 2>)
                                         : (strips == 2 ? product_kernel<2, 1> : product_kernel<1, 1>);
  const int shared_bytes = ring_slots * shape.stage_bytes();
  Kernel kernel;
  kernel.packed_bytes = shape.panels_bytes() + float_bytes(shape.padded_columns());
  kernel.last_resort = std::min(in.extent.f, gemm->rows.f) < least_features || blocks < least_tiles;
  kernel.pack = [=](const Binding& io) {
    GSYN_CHECK(cudaFuncSetAttribute(multiply, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
    launch(card.stream, {grid_blocks(shape.padded_columns())}, pack_kernel, shape, io.input(1).data(), io.packed);
  };
  kernel.launch = [=, blend = signature.blend](const Binding& io) {
    const Product work{{window, in},
                       Unraveller(shape.gemm.rows.space()),
                       Unraveller(window.kernel()),
                       whole(shape.gemm.row_count()),
                       shape.features,
                       shape.stages,
                       shape.column_tiles,
                       io.input(0).data(),
                       io.packed,
                       reinterpret_cast<const float*>(io.packed + shape.panels_bytes()),
                       {phases_of(shape.gemm), out},
                       Unraveller(shape.gemm.phases),
                       Divisor(out.extent.f),
                       io.output(0).data(),
                       blend};
    launch(card.stream, {grid_blocks(blocks), tile_threads, static_cast<std::size_t>(shared_bytes)}, multiply, work);
  };
  return kernel;
}

}  // namespace

void add_activity_gradient_kernels(KernelTable& table, const Card& card) {
  table.add<ActivityGradient>(native_route, std::bind_front(plan, card));
}

}  // namespace gsyn::cuda
