// The three passes of a float32 convolution as matrix products, whose factors are gathered as they are copied.

#include "compute/ops/linear.hpp"
#include "cudakernels/conv_product.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/split_product.cuh"
#include "cudakernels/weight_slices.hpp"
#include "cudakernels/window_sites.cuh"

namespace gsyn::cuda {
namespace {

constexpr int resident_blocks = 3;
// With fewer, most of a tile is empty.
constexpr Index least_columns = 32;

// Which tile a thread block has. Those of neighbouring columns run together, and share their rows in the cache.
struct Tiles {
  int rows;
  int columns;  // of one group
  int groups;
  Divisor column_tiles{ceil_div(columns, product_columns)};
  Divisor by_groups{groups};

  struct Own {
    int row;
    int column;
    int group;
  };

  Index count() const { return ceil_div(rows, product_rows) * ceil_div(columns, product_columns) * groups; }
  __device__ Own own() const {
    unsigned rest = blockIdx.x;
    const int column = column_tiles.take(rest) * product_columns;
    const int group = by_groups.take(rest);
    return {static_cast<int>(rest) * product_rows, column, group};
  }
};

// A row is an output cell. A stage is 16 input features of one tap, and the taps come first, since they read much the
// same cells.
struct Delivery {
  Windows windows;
  Tiles tiles;
  Unraveller cells;
  Unraveller taps;
  int features;  // of the input, in one group
  int stages;
  View<const float> in;
  const float* weights;
  Site weight_steps;
  View<float> out;
  Site out_steps;
  BlendIn<float> blend;
  const bool* skip;
};

template <bool Transposed>
__global__ void __launch_bounds__(product_threads, resident_blocks) deliver_kernel(const __grid_constant__ Delivery d) {
  using Left = FactorTile<product_rows, true>;
  using Right = FactorTile<product_columns, !Transposed>;
  const Tiles::Own tile = d.tiles.own();
  Site corners[Left::copies];
#pragma unroll
  for (int i = 0; i < Left::copies; ++i) {
    const Site cell = d.cells(min(tile.row + Left::line(i), d.tiles.rows - 1));
    corners[i] = d.windows.corner(cell.offset, cell.z, cell.y, cell.x);
  }
  const float* in = at_own_step(d.in).data() + tile.group * d.features;
  const int filter_step = d.weight_steps.offset;
  const int column_step = Transposed ? 1 : filter_step;
  const float* weights = d.weights + tile.group * (Transposed ? d.features : d.tiles.columns) * filter_step;
  await_earlier_kernels();
  if (d.skip != nullptr && *d.skip) return;

  const ProductSums sums = multiply_stages<Left, Right>(d.stages, [&, stage = 0](Left& left, Right& right) mutable {
    Site place = d.taps(stage++);
    const int first_feature = place.offset * product_depth;
    const Site tap = d.windows.tap(place.z, place.y, place.x, first_feature + Left::term());
#pragma unroll
    for (int i = 0; i < Left::copies; ++i) {
      left.fetch(i, in + (corners[i].offset + tap.offset),
                 first_feature + Left::term() < d.features && d.windows.holds(corners[i], tap));
    }
    const int feature = first_feature + Right::term();
    place.offset = Transposed ? feature : 0;
    const int first = offset_of(place, d.weight_steps) + (Transposed ? 0 : feature);
#pragma unroll
    for (int i = 0; i < Right::copies; ++i) {
      const int column = tile.column + Right::line(i);
      right.fetch(i, weights + (first + column * column_step), feature < d.features && column < d.tiles.columns);
    }
  });

  float* out = at_own_step(d.out).data() + tile.group * d.tiles.columns;
#pragma unroll
  for (int k = 0; k < 2 * ProductSums::rows; ++k) {
    const int row = tile.row + ProductSums::row(k / 2);
    const int column = tile.column + ProductSums::column(k % 2);
    if (row < d.tiles.rows && column < d.tiles.columns)
      sums.at(k / 2, k % 2).blend_into(out + (offset_of(d.cells(row), d.out_steps) + column), d.blend);
  }
}

// A row is a tap and an input feature, and a stage is 16 output cells.
struct Gradient {
  Windows windows;
  Tiles tiles;
  Unraveller cells;
  Unraveller taps;
  int features;
  Divisor by_features;
  int cell_count;
  int slice_cells;
  const float* wide;
  const float* narrow;
  Site narrow_steps;
  float* slices;
};

__global__ void __launch_bounds__(product_threads, resident_blocks)
    gradient_kernel(const __grid_constant__ Gradient g) {
  using Left = FactorTile<product_rows, false>;
  using Right = FactorTile<product_columns, false>;
  const Tiles::Own tile = g.tiles.own();
  Site taps[Left::copies];
#pragma unroll
  for (int i = 0; i < Left::copies; ++i) {
    auto row = static_cast<unsigned>(min(tile.row + Left::line(i), g.tiles.rows - vector_width));
    const int feature = g.by_features.take(row);
    const Site place = g.taps(row);
    taps[i] = g.windows.tap(place.z, place.y, place.x, tile.group * g.features + feature);
  }
  const int first = static_cast<int>(blockIdx.y) * g.slice_cells;
  const int end = min(first + g.slice_cells, g.cell_count);
  const float* narrow = g.narrow + tile.group * g.tiles.columns;
  await_earlier_kernels();

  auto fetch = [&, number = first + Left::term()](Left& left, Right& right) mutable {
    const Site cell = g.cells(min(number, end - 1));
    const Site corner = g.windows.corner(cell.offset, cell.z, cell.y, cell.x);
#pragma unroll
    for (int i = 0; i < Left::copies; ++i)
      left.fetch(i, g.wide + (corner.offset + taps[i].offset), number < end && g.windows.holds(corner, taps[i]));
#pragma unroll
    for (int i = 0; i < Right::copies; ++i) {
      const int column = tile.column + Right::line(i);
      right.fetch(i, narrow + (offset_of(cell, g.narrow_steps) + column), number < end && column < g.tiles.columns);
    }
    number += product_depth;
  };
  const ProductSums sums = multiply_stages<Left, Right>((end - first + product_depth - 1) / product_depth, fetch);

  const Index outputs = g.tiles.groups * g.tiles.columns;
  float* slice = g.slices + Index{blockIdx.y} * g.tiles.rows * outputs + tile.group * g.tiles.columns;
#pragma unroll
  for (int k = 0; k < 2 * ProductSums::rows; ++k) {
    const int row = tile.row + ProductSums::row(k / 2);
    const int column = tile.column + ProductSums::column(k % 2);
    if (row < g.tiles.rows && column < g.tiles.columns) sums.at(k / 2, k % 2).store(slice + row * outputs + column);
  }
}

// Whether all features come in aligned fours, and all offsets fit an int.
bool suits(const Conv& op, const Layout& in, const Layout& out, const Layout& weights) {
  const Index inputs = in.extent.f / op.groups;
  const Index columns = out.extent.f / op.groups;
  return in.type == ElementType::float32 && have_vectors(vector_width, in, out) && inputs % vector_width == 0 &&
         columns % vector_width == 0 && columns >= least_columns && offsets_fit(op.window, in, out, weights);
}

std::optional<Kernel> plan_gradient(const Card& card, const ConvWeightGradient& op, const Signature& signature) {
  // Longer float32 sums would lose accuracy.
  constexpr Index most_slice_cells = 16384;
  constexpr Index least_slice_cells = 256;
  const Layout& wide = signature.inputs[0];
  const Layout& narrow = signature.inputs[1];
  const Layout& weights = signature.outputs[0];
  if (!suits(op.forward, wide, narrow, weights)) return std::nullopt;
  const Index groups = op.forward.groups;
  const Tiles tiles{whole(weights.extent.per_sample()), whole(narrow.extent.f / groups), whole(groups)};
  const Index cells = narrow.extent.n * narrow.extent.cells();
  const Index wave = std::max<Index>(resident_blocks * card.multiprocessors / tiles.count(), 1);
  const Index wanted = round_up(ceil_div(cells, most_slice_cells), wave);
  const Index slice_cells = round_up(std::max(ceil_div(cells, wanted), least_slice_cells), product_depth);
  const Index count = ceil_div(cells, slice_cells);
  Kernel kernel;
  const WeightSlices slices(signature, count, kernel);
  kernel.launch = [=](const Binding& io) {
    const Gradient work{{op.forward.window, wide},
                        tiles,
                        Unraveller(narrow.extent.space()),
                        Unraveller(weights.extent.space()),
                        whole(weights.extent.f),
                        Divisor(weights.extent.f),
                        whole(cells),
                        whole(slice_cells),
                        io.input(0).data(),
                        io.input(1).data(),
                        steps_of(narrow),
                        slices.in(io)};
    launch(card.stream, {{grid_blocks(tiles.count()), static_cast<unsigned>(count)}, product_threads}, gradient_kernel,
           work);
    slices.add_up(card.stream, io);
  };
  return kernel;
}

}  // namespace

ConvProduct plan_conv_product(const Card& card, const AnyOp& op, const Signature& signature) {
  const bool transposed = op.is<ConvTranspose>();
  const std::optional<Conv> conv = transposed ? op.as<ConvTranspose>().as_mirrored_conv()
                                              : (op.is<Conv>() ? std::optional(op.as<Conv>()) : std::nullopt);
  const Layout& in = signature.inputs[0];
  const Layout& out = signature.outputs[0];
  if (!conv || signature.storage != Storage::real || signature.precision != Precision::float32 ||
      !suits(*conv, in, out, signature.inputs[1]) || !signature.inputs[1].has_feature_vectors(vector_width) ||
      in.extent.f / conv->groups < product_depth)
    return nullptr;
  const Index features = in.extent.f / conv->groups;
  const Tiles tiles{whole(out.extent.n * out.extent.cells()), whole(out.extent.f / conv->groups), whole(conv->groups)};
  // A thread block takes all the terms of its tile, so a few tiles would leave the card idle.
  const Index stages = conv->window.taps() * ceil_div(features, product_depth);
  const Index blocks = tiles.count() * signature.steps;
  if (blocks * 2 < card.multiprocessors && stages > 64) return nullptr;
  // The tile kernel is faster a good way beyond that, but needs a workspace.
  const bool has_room = signature.workspace_limit == std::numeric_limits<Index>::max();
  if (has_room && blocks < card.multiprocessors && stages > 16) return nullptr;
  return [=, window = conv->window, blend = signature.blend](const Binding& io, const bool* skip) {
    const View<const float> weights = transposed ? io.input(1).with(io.inputs[1].layout.mirrored()) : io.input(1);
    const Delivery work{{window, in},
                        tiles,
                        Unraveller(out.extent.space()),
                        Unraveller(window.kernel()),
                        whole(features),
                        whole(stages),
                        io.input(0),
                        weights.data(),
                        steps_of(weights.layout),
                        io.output(0),
                        steps_of(out),
                        blend,
                        skip};
    launch(card.stream, {{grid_blocks(tiles.count()), static_cast<unsigned>(io.steps)}, product_threads},
           transposed ? deliver_kernel<true> : deliver_kernel<false>, work);
  };
}

void add_conv_product_kernels(KernelTable& table, const Card& card) {
  table.add<ConvWeightGradient>(native_route, std::bind_front(plan_gradient, card));
}

}  // namespace gsyn::cuda
