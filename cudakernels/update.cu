// Neuron updates. This file is compiled without fused multiply-adds, so that it rounds exactly as the CPU does.

#include <cub/block/block_reduce.cuh>

#include "compute/neurons/neurons.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"

namespace gsyn::cuda {
namespace {

// Enough blocks to fill the card a few times over, and few enough that their counts meet cheaply at the monitor.
constexpr Index blocks_per_multiprocessor = 32;

using Count = unsigned long long;

template <class Neuron, int Width>
__global__ void __launch_bounds__(block_threads)
    update_kernel(Neuron neuron, UpdateOperands<Neuron> operands, const Clock* now) {
  constexpr int channel_count = Neuron::channel_count;
  constexpr int state_count = Neuron::state_count;
  const Clock clock = *now;
  const Dims& extent = operands.activity.extent();
  const Dims groups{extent.n, extent.z, extent.y, 1, extent.x * extent.f / Width};
  unsigned active = 0;
  unsigned not_finite = 0;

  for (Index group = Index{blockIdx.x} * block_threads + threadIdx.x; group < groups.count();
       group += Index{gridDim.x} * block_threads) {
    const Index first = group * Width;
    std::array<Lanes<Width>, channel_count> channel_lanes;
    std::array<Lanes<Width>, state_count> state_lanes;
#pragma unroll
    for (int c = 0; c < channel_count; ++c) {
      const float* channel = operands.channels[c];
      channel_lanes[c] = channel == nullptr ? Lanes<Width>::all(0) : Lanes<Width>::load(channel + first);
    }
#pragma unroll
    for (int s = 0; s < state_count; ++s) state_lanes[s] = Lanes<Width>::load(operands.states[s] + first);

    const Dims at = unravel(group, groups);
    const bool live = at.n < clock.live_batch;
    Lanes<Width> activity;
#pragma unroll
    for (int l = 0; l < Width; ++l) {
      typename Neuron::Channels channels;
      typename Neuron::State state;
#pragma unroll
      for (int c = 0; c < channel_count; ++c) channels[c] = channel_lanes[c].lane[l];
#pragma unroll
      for (int s = 0; s < state_count; ++s) state[s] = state_lanes[s].lane[l];
      const Site site{clock.sample_step, clock.sample_of(at.n), first + l - at.n * extent.per_sample()};
      if (operands.settings.any) operands.settings.apply(neuron, at.n, site.neuron);
      const float result = neuron.step(channels, state, site);
#pragma unroll
      for (int s = 0; s < state_count; ++s) state_lanes[s].lane[l] = state[s];
      activity.lane[l] = result;
      active += live && result != 0;
      not_finite |= any_not_finite<Neuron>(channels, state, result);
    }

#pragma unroll
    for (int s = 0; s < state_count; ++s) state_lanes[s].store(operands.states[s] + first);
    activity.store(&operands.activity[{at.n, at.z, at.y, 0, 0}] + at.f * Width);
  }

  using Reduce = cub::BlockReduce<unsigned, block_threads>;
  __shared__ typename Reduce::TempStorage storage;
  const unsigned block_active = Reduce(storage).Sum(active);
  if (threadIdx.x == 0 && block_active > 0)
    atomicAdd(reinterpret_cast<Count*>(&operands.monitor->active), block_active);
  if (not_finite != 0) atomicCAS(reinterpret_cast<Count*>(&operands.monitor->first_nan_step), 0, clock.step + 1);
}

// The channels and states start aligned, so it is up to the activity's rows whether wide accesses are possible.
bool has_row_vectors(Layout activity) {
  activity.extent.f *= activity.extent.x;
  activity.stride.x = 0;
  return activity.has_feature_vectors(vector_width);
}

template <class Neuron>
void add_one(KernelTable& table, cudaStream_t stream, int multiprocessors) {
  table.add_direct<Update<Neuron>>(native_route, [=](const Update<Neuron>& op, const Binding& io, Blend /*blend*/) {
    const UpdateOperands<Neuron> operands(io);
    const bool vectorise = has_row_vectors(operands.activity.layout);
    const Index threads = operands.activity.extent().count() / (vectorise ? vector_width : 1);
    const Index blocks = std::min(ceil_div(threads, block_threads), multiprocessors * blocks_per_multiprocessor);
    const auto kernel = vectorise ? update_kernel<Neuron, vector_width> : update_kernel<Neuron, 1>;
    kernel<<<grid_blocks(blocks), block_threads, 0, stream>>>(op.neuron, operands, io.clock);
    GSYN_CHECK(cudaGetLastError());
  });
}

template <class... Neurons>
void add_all(KernelTable& table, cudaStream_t stream, int multiprocessors, NeuronList<Neurons...> /*list*/) {
  (add_one<Neurons>(table, stream, multiprocessors), ...);
}

}  // namespace

void add_update_kernels(KernelTable& table, cudaStream_t stream, int multiprocessors) {
  add_all(table, stream, multiprocessors, BuiltInNeurons{});
}

}  // namespace gsyn::cuda
