// A convolution or its transpose whose long lines are the rows of its ImplicitGemm, and whose short ones are the
// columns.

#include "compute/ops/linear.hpp"
#include "cudakernels/thin/products.hpp"
#include "cudakernels/thin/thin_sums.cuh"
#include "cudakernels/window_sites.cuh"

namespace gsyn::cuda {
namespace {

// A stage is 16 features of one tap, and the taps come first, since they read much the same cells.
struct Product {
  Windows windows;
  Unraveller cells;
  Unraveller taps;
  int rows;
  int features;
  int stages;
  StageSlices slices;
  View<const float> in;
  const float* weights;  // as [stage, column, feature]
  float* sums;           // as [step, slice, column, row]
  int columns;
  Index pitch;
};

template <int Eights>
__global__ void __launch_bounds__(product_threads, ThinSums<Eights>::resident_blocks)
    thin_conv_kernel(const __grid_constant__ Product p) {
  using Sums = ThinSums<Eights>;
  using Long = FactorTile<product_rows, true>;
  using Short = typename Sums::Short;
  const int first_row = static_cast<int>(blockIdx.x) * product_rows;
  Site corners[Long::copies];
#pragma unroll
  for (int i = 0; i < Long::copies; ++i) {
    const Site cell = p.cells(min(first_row + Long::line(i), p.rows - 1));
    corners[i] = p.windows.corner(cell.offset, cell.z, cell.y, cell.x);
  }
  const float* in = kept(p.in.at_step(blockIdx.z).data());
  await_earlier_kernels();

  auto fetch = [&, stage = p.slices.first_stage()](Long& left, Short& right) mutable {
    const Site place = p.taps(stage);
    const int feature = place.offset * product_depth + Long::term();
    const Site tap = p.windows.tap(place.z, place.y, place.x, feature);
#pragma unroll
    for (int i = 0; i < Long::copies; ++i)
      left.fetch(i, in + (corners[i].offset + tap.offset), (feature < p.features) & p.windows.holds(corners[i], tap));
    if (Sums::fetched_line(0) < Sums::short_lines)
      right.fetch(0, p.weights + (stage * Sums::short_lines * product_depth + threadIdx.x * vector_width), true);
    ++stage;
  };
  const Sums sums = multiply_stages<Long, Short, Sums>(p.slices.own_stages(p.stages), fetch);

  float* own =
      p.sums + (Index{blockIdx.z} * gridDim.y + blockIdx.y) * p.columns * p.pitch + first_row + Sums::long_line();
#pragma unroll
  for (int k = 0; k < Sums::count; ++k) {
    if (Sums::short_line(k) < p.columns) sums[k].store(own + Sums::short_line(k) * p.pitch);
  }
}

// One weight of [1, stretch of features, tap, column, feature].
struct PackBody {
  ImplicitGemm gemm;
  const float* weights;
  View<float> packed;

  __device__ void operator()(const Dims& at) const {
    const Index feature = at.z * product_depth + at.f;
    packed[at] = feature < gemm.taps.f ? gemm.weight(weights, 0, at.x, at.y * gemm.taps.f + feature) : 0;
  }
};

struct AddUpBody {
  ImplicitGemm gemm;
  StageSlices slices;
  const float* sums;
  Index pitch;
  View<float> out;
  BlendIn<float> blend;

  __device__ void operator()(const Dims& at) const {
    const Dims place = gemm.locate(at, out.extent(), 0);
    const Index row = ((place.n * gemm.rows.z + place.z) * gemm.rows.y + place.y) * gemm.rows.x + place.x;
    const Index slice_stride = gemm.rows.f * pitch;
    blend.store(at_own_step(out)[at],
                slices.add_up(sums + own_step() * slices.count * slice_stride + place.f * pitch + row, slice_stride));
  }
};

// The window in which a row sees the input.
Window window_of(const AnyOp& op, const ImplicitGemm& gemm) {
  if (op.is<Conv>()) return op.as<Conv>().window;
  Window window;
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const WindowAxis& forward = gemm.transposed.axes[axis];
    WindowAxis& along = window.axes[axis];
    along = {gemm.taps.space()[axis], 1, forward.stride == 1 ? forward.dilation : 1};
    along.padding = along.width() - 1 - forward.padding / forward.stride;
  }
  return window;
}

template <int Eights>
std::optional<Kernel> plan_columns(const Card& card, const Window& window, const ImplicitGemm& gemm,
                                   const Signature& signature) {
  using Sums = ThinSums<Eights>;
  const Layout& in = signature.inputs[0];
  const Layout packed =
      Layout::nhwc({1, ceil_div(gemm.taps.f, product_depth), window.taps(), Sums::short_lines, product_depth});
  if (!offsets_fit(window, in, Layout::nhwc(gemm.rows), packed)) return std::nullopt;
  const Index stages = packed.extent.z * packed.extent.y;
  const Index tiles = ceil_div(gemm.row_count(), product_rows);
  const Index pitch = tiles * product_rows;
  const StageSlices slices(stages, tiles * signature.steps, Sums::resident_blocks, card);

  Kernel kernel;
  kernel.takes_blocks = true;
  kernel.packed_bytes = packed.bytes();
  kernel.pack = [=, stream = card.stream](const Binding& io) {
    for_each(stream, packed.extent, PackBody{gemm, io.input(1).data(), {io.packed_weights(), packed}});
  };
  const Index offset = kernel.reserve_scratch(float_bytes(signature.steps * slices.count * gemm.rows.f * pitch));
  kernel.launch = [=, stream = card.stream, blend = signature.blend](const Binding& io) {
    const Product work{{window, in},
                       Unraveller(gemm.rows.space()),
                       Unraveller(window.kernel()),
                       whole(gemm.row_count()),
                       whole(gemm.taps.f),
                       whole(stages),
                       slices,
                       io.input(0),
                       io.packed_weights(),
                       io.scratch_at(offset),
                       whole(gemm.rows.f),
                       pitch};
    const dim3 grid(grid_blocks(tiles), static_cast<unsigned>(slices.count), static_cast<unsigned>(io.steps));
    launch(stream, {grid, product_threads}, thin_conv_kernel<Eights>, work);
    for_each(stream, {io.outputs[0].extent(), io.steps},
             AddUpBody{gemm, slices, work.sums, pitch, io.output(0), blend});
  };
  return kernel.fits(signature) ? std::optional(kernel) : std::nullopt;
}

}  // namespace

std::optional<Kernel> plan_thin_conv(const Card& card, const AnyOp& op, const ImplicitGemm& gemm,
                                     const Signature& signature) {
  // With shorter rows the tile kernel is nearly as fast, and has events.
  constexpr Index least_depth = 256;
  if (gemm.flattens_output || gemm.depth() < least_depth || gemm.groups > 1 || gemm.rows.f > 16 ||
      gemm.taps.f < product_depth || signature.storage != Storage::real || signature.precision != Precision::float32 ||
      !signature.inputs[0].has_feature_vectors(vector_width))
    return std::nullopt;
  return (gemm.rows.f <= 8 ? plan_columns<1> : plan_columns<2>)(card, window_of(op, gemm), gemm, signature);
}

}  // namespace gsyn::cuda
