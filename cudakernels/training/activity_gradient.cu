// ActivityGradient on the tensor cores: its geometry, and the choice of its kernel.

#include "compute/ops/linear.hpp"
#include "compute/ops/product_gradients.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"
#include "cudakernels/training/large_tiles.cuh"
#include "cudakernels/training/pack_parts.cuh"
#include "cudakernels/training/small_tiles.cuh"

namespace gsyn::cuda {
namespace adjoint {
namespace {

template <int Parts>
__global__ void __launch_bounds__(small_threads, 1) small_tile_kernel(const __grid_constant__ Product p) {
  extern __shared__ __align__(128) std::byte slots[];
  // The weights were packed at the end of the batch before, or earlier, so they need not wait.
  const SmallTile<Parts> tile(p.shape, p.panels, slots);
  const auto first_row = static_cast<int>(blockIdx.y) * small_side;
  const int own_row = first_row + lane_index() / quad_size;
  const LaneRows rows[]{{p, own_row}, {p, own_row + warp_rows}};
  await_earlier_kernels();
  p.store(first_row + tile.row(), tile.column(),
          tile.multiply([&rows](int stage, int m) { return rows[m].load(stage); }));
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

struct Choice {
  void (*kernel)(Product);
  Grid grid;
  bool leaves_card_idle = false;
};

Choice choose_kernel(const Card& card, const Shape& shape, const ImplicitGemm& gemm) {
  const Index row_tiles = ceil_div(gemm.row_count(), large_rows);
  const Index blocks = shape.column_tiles * std::clamp<Index>(card.multiprocessors / shape.column_tiles, 1, row_tiles);
  const bool are_few = blocks < card.multiprocessors / 5;
  if (are_few && small_tile_bytes(shape) <= card.shared_bytes - 1024) {
    const dim3 tiles(grid_blocks(ceil_div(gemm.rows.f, small_side)),
                     grid_blocks(ceil_div(gemm.row_count(), small_side)));
    return {shape.parts == 2 ? small_tile_kernel<2> : small_tile_kernel<1>,
            {tiles, small_threads, static_cast<std::size_t>(small_tile_bytes(shape))}};
  }
  return {shape.parts == 2 ? (shape.strips == 2 ? large_tile_kernel<2, 2> : large_tile_kernel<1, 2>)
                           : (shape.strips == 2 ? large_tile_kernel<2, 1> : large_tile_kernel<1, 1>),
          {grid_blocks(blocks), large_threads, static_cast<std::size_t>(ring_slots * shape.stage_bytes())},
          are_few};
}

std::optional<Kernel> plan(const Card& card, const ActivityGradient& op, const Signature& signature) {
  // With fewer, most of a stage or a panel is empty.
  constexpr Index least_features = 16;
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
  if (window.taps() > most_taps || !have_vectors(vector_width, in, out) ||
      !offsets_fit(window, in, rows, signature.inputs[1]) ||
      !offsets_fit(phases_of(*gemm), out, rows, signature.inputs[1]))
    return std::nullopt;

  const int strips = gemm->rows.f > panel_columns ? 2 : 1;
  const Shape shape{whole(in.extent.f), std::max(whole(window.taps() * ceil_div(in.extent.f, stage_terms)), ring_slots),
                    strips, signature.precision == Precision::float32 ? 2 : 1,
                    whole(ceil_div(gemm->rows.f, strips * panel_columns))};
  const Choice choice = choose_kernel(card, shape, *gemm);
  Kernel kernel;
  kernel.packed_bytes = shape.bytes();
  kernel.last_resort = std::min(in.extent.f, gemm->rows.f) < least_features || choice.leaves_card_idle;
  kernel.pack = [=](const Binding& io) {
    GSYN_CHECK(
        cudaFuncSetAttribute(choice.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, card.shared_bytes - 1024));
    pack_parts(card.stream, *gemm, shape, io.input(1).data(), io.packed);
  };
  kernel.launch = [=, blend = signature.blend](const Binding& io) {
    Product work{{window, in},
                 Unraveller(gemm->rows.space()),
                 whole(window.taps()),
                 Divisor(window.taps()),
                 {},
                 whole(gemm->row_count()),
                 shape,
                 io.input(0).data(),
                 io.packed,
                 reinterpret_cast<const float*>(io.packed + shape.panels_bytes()),
                 {phases_of(*gemm), out},
                 Unraveller(gemm->phases),
                 Divisor(out.extent.f),
                 io.output(0).data(),
                 blend};
    for (Index i = 0; i < window.taps(); ++i) {
      const Dims tap = unravel(i, Dims::of(1, window.kernel(), 1));
      const Spatial cell{tap.z * window.z().dilation, tap.y * window.y().dilation, tap.x * window.x().dilation};
      work.taps[i] = Windows::site(in.at(Dims::of(0, cell, 0)) - in.offset, cell);
    }
    launch(card.stream, choice.grid, choice.kernel, work);
  };
  return kernel;
}

}  // namespace
}  // namespace adjoint

void add_activity_gradient_kernels(KernelTable& table, const Card& card) {
  table.add<ActivityGradient>(native_route, std::bind_front(adjoint::plan, card));
}

}  // namespace gsyn::cuda
