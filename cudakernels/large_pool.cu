// Pooling over large windows, as in a global average. A thread for each output would leave most of the card idle.

#include "cudakernels/kernels.hpp"
#include "cudakernels/pool_rules.cuh"

namespace gsyn::cuda {
namespace {

// The window alone decides, so that a sum has the same order in every batch and block.
constexpr Index fewest_taps = 128;
constexpr int feature_threads = 8;
constexpr int parts = block_threads / feature_threads;
constexpr int loads_in_flight = 4;

// Returns through `items` what the rule makes of one of the window's parts, which follow each other in row order.
template <class Rule, class T, int Width>
__device__ void pool_part(const PoolOperands<T>& io, const Dims& at, int part, typename Rule::Item (&items)[Width]) {
  const Window& window = io.op.window;
  const View<const T> in = at_own_step(io.in);
  const Range z = window.z().taps_inside(at.z, in.extent().z);
  const Range y = window.y().taps_inside(at.y, in.extent().y);
  const Range x = window.x().taps_inside(at.x, in.extent().x);
  const Dims taps{1, z.size(), y.size(), x.size(), 1};
  const Index first = taps.count() * part / parts;
  Dims tap = unravel(first, taps);
  for (Index left = taps.count() * (part + 1) / parts - first; left > 0; left -= loads_in_flight) {
    LanesOf<T, Width> values[loads_in_flight];
    Winner numbers[loads_in_flight];
#pragma unroll
    for (int i = 0; i < loads_in_flight; ++i) {
      const Dims cell{at.n, window.z().cell(at.z, z.begin + tap.z), window.y().cell(at.y, y.begin + tap.y),
                      window.x().cell(at.x, x.begin + tap.x), at.f};
      values[i] = LanesOf<T, Width>::load(&in[cell]);
      numbers[i] = io.op.number_of(cell, in.extent());
      if (i + 1 >= left || ++tap.x < taps.x) continue;
      tap.x = 0;
      if (++tap.y == taps.y) tap = {0, tap.z + 1, 0, 0, 0};
    }
#pragma unroll
    for (int k = 0; k < loads_in_flight * Width; ++k) {
      const int i = k / Width;
      if (i < left) Rule::merge(io.op, items[k % Width], Rule::item(io.op, values[i].lane[k % Width], numbers[i]));
    }
  }
}

// A thread block takes some features of one output.
template <class Rule, class T, int Width>
__global__ void __launch_bounds__(block_threads)
    large_pool_kernel(const __grid_constant__ PoolOperands<T> io, const __grid_constant__ Positions outputs) {
  using Item = typename Rule::Item;
  __shared__ Item found[parts][feature_threads][Width];
  const int own = threadIdx.x % feature_threads;
  const int part = threadIdx.x / feature_threads;
  Dims at = outputs[blockIdx.x];
  at.f = (at.f * feature_threads + own) * Width;
  const bool exists = at.f < io.out.extent().f;
  Item items[Width];
#pragma unroll
  for (Item& item : items) item = Rule::none();
  await_earlier_kernels();
  if (exists) pool_part<Rule>(io, at, part, items);
#pragma unroll
  for (int l = 0; l < Width; ++l) found[part][own][l] = items[l];
  __syncthreads();
  if (part > 0 || !exists) return;
#pragma unroll 4
  for (int later = 1; later < parts; ++later) {
#pragma unroll
    for (int l = 0; l < Width; ++l) Rule::merge(io.op, items[l], found[later][own][l]);
  }
  T* const target = &at_own_step(io.out)[at];
  io.template store<Rule>(items, io.op.divisor(at, io.in.extent()), target, &at_own_step(io.winners)[at],
                          LanesOf<T, Width>::load_for(io.blend, target));
}

}  // namespace

bool try_large_pool(const Card& card, const Pool& op, const Binding& io, Blend blend) {
  const Dims& extent = io.outputs[0].extent();
  // Where windows overlap much, there are outputs enough.
  const auto overlaps = [](const WindowAxis& axis) { return axis.kernel > 4 * axis.stride; };
  if (op.window.taps() < fewest_taps || extent.count() == 0 ||
      (extent.cells() > 1 && std::ranges::any_of(op.window.axes, overlaps)))
    return false;
  with_element(io.inputs[0].layout.type, [&]<class T>(T) {
    const PoolOperands<T> operands(op, io, blend);
    with_rule<Wide<T>, double>(op, io, [&]<class Rule>(Rule) {
      with_width<T>(operands.can_vectorise(), [&]<int Width>(std::integral_constant<int, Width>) {
        const Positions outputs(Dims::of(extent.n, extent.space(), ceil_div(extent.f, feature_threads * Width)));
        launch(card.stream, {dim3(grid_blocks(outputs.count()), static_cast<unsigned>(io.steps))},
               large_pool_kernel<Rule, T, Width>, operands, outputs);
      });
    });
  });
  return true;
}

}  // namespace gsyn::cuda
