// A FusedUpdate whose channels are all in memory, and the choice between that and the fused kernels.

#include "cudakernels/kernels.hpp"
#include "cudakernels/tiles/fused.hpp"
#include "cudakernels/tiles/neuron_epilogue.cuh"

namespace gsyn::cuda {
namespace {

constexpr int update_threads = 128;
constexpr int warps = update_threads / warp_size;
constexpr Index blocks_per_multiprocessor = 16;
constexpr Index largest_extent = Index{1} << 30;

// The kernel waits for memory, so its registers must leave room for enough warps. Random draws take many.
template <class Neuron>
constexpr int resident_blocks = Neuron::spiking&& Neuron::state_count == 0 ? 3 : 5 - Neuron::state_count;

template <class Neuron, InputMode From>
__global__ void __launch_bounds__(update_threads, resident_blocks<Neuron>)
    block_update_kernel(const __grid_constant__ NeuronEpilogue<Neuron, From> epilogue, Index strips, Index jobs) {
  using Epilogue = NeuronEpilogue<Neuron, From>;
  const auto columns = static_cast<int>(epilogue.operands.dense.extent.f);
  const auto stride = static_cast<int>(gridDim.y);
  const bool is_held = epilogue.operands.channels[0].frame == 0;
  typename Epilogue::Tally tally;
  for (Index job = Index{blockIdx.x} * warps + threadIdx.x / warp_size; job < jobs; job += Index{gridDim.x} * warps) {
    const LaneCoords coords(epilogue.order, static_cast<unsigned>(job / strips * warp_rows), 0,
                            static_cast<int>(job % strips * strip_columns), columns, 0);
    typename Epilogue::template Tile<1> tile(epilogue, coords, tally, 0);
    Sums<1> next{};
    if constexpr (Epilogue::lean) next = tile.first_channel(static_cast<int>(blockIdx.y));
#pragma unroll 1
    for (auto step = static_cast<int>(blockIdx.y); step < epilogue.steps;) {
      const int until = min(tile.restart(step), epilogue.steps);
      if (Epilogue::lean && is_held) {
#pragma unroll 1
        for (; step < until; step += stride) tile.take(step, next);
      }
#pragma unroll 1
      for (; step < until; step += stride) {
        const Sums<1> now = next;
        if (Epilogue::lean && step + stride < epilogue.steps) next = tile.first_channel(step + stride);
        tile.take(step, now);
      }
    }
    tile.finish(epilogue.steps);
  }
  epilogue.report(tally);
}

template <class Neuron>
std::optional<Kernel> plan_undelivered(const Card& card, const Neuron& neuron, const FusedUpdate& op,
                                       const Signature& signature) {
  const Layout& layer = signature.outputs[FusedUpdate::activity];
  const Layout bits = signature.has_output(FusedUpdate::bits) ? signature.outputs[FusedUpdate::bits] : Layout{};
  const Dims extent = (op.goes_by_lines(bits) ? as_lines(layer) : layer).extent;
  if (std::max(RowOrder::count(extent, op.pool), extent.f) > largest_extent) return std::nullopt;
  const auto launch_with = [=]<class Epilogue>(const Epilogue& epilogue, const Binding& io) {
    const Index strips = ceil_div(extent.f, strip_columns);
    const Index jobs = ceil_div(epilogue.order.count(), warp_rows) * strips;
    const Index most_blocks = card.multiprocessors * blocks_per_multiprocessor;
    const Index blocks = std::min(ceil_div(jobs, warps), most_blocks);
    // Without a state the steps are independent, so they can fill the card where the neurons do not.
    const Index step_shares = Neuron::state_count > 0 ? 1 : std::min(most_blocks / blocks, io.steps);
    const dim3 grid(grid_blocks(blocks), static_cast<unsigned>(step_shares));
    block_update_kernel<<<grid, update_threads, 0, card.stream>>>(epilogue, strips, jobs);
    GSYN_CHECK(cudaGetLastError());
  };
  const auto launch = [=](const Binding& io) {
    if constexpr (Neuron::spiking) {
      if (is_lean(op, FusedOperands<Neuron>(op, io)))
        return launch_with(NeuronEpilogue<Neuron, InputMode::sums_alone>(neuron, op, io, extent.f), io);
    }
    launch_with(NeuronEpilogue<Neuron, InputMode::memory>(neuron, op, io, extent.f), io);
  };
  return Kernel{.launch = launch, .takes_blocks = true};
}

}  // namespace

void add_fused_update_kernels(KernelTable& table, const Card& card, const GemmRoute& route) {
  const auto planner = [card, method = route.method](const FusedUpdate& op, const Signature& signature) {
    const auto fused = [&](const auto& neuron) { return plan_fused(card, method, neuron, op, signature); };
    const auto alone = [&](const auto& neuron) { return plan_undelivered(card, neuron, op, signature); };
    if (op.delivery) return plan_for_neuron(FusedNeurons{}, op.update, fused);
    return method == Method::dense ? plan_for_neuron(BlockNeurons{}, op.update, alone) : std::nullopt;
  };
  table.add<FusedUpdate>(route.name, planner, true);
}

}  // namespace gsyn::cuda
