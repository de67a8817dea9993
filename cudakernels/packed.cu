// The ops on packed activity that have no weights.

#include "compute/ops/count_spikes.hpp"
#include "compute/ops/join_spikes.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"

namespace gsyn::cuda {
namespace {

// Few enough that their counts meet cheaply at the monitor.
constexpr Index blocks_per_multiprocessor = 32;

template <class Body>
__global__ void __launch_bounds__(block_threads)
    groups_kernel(const __grid_constant__ Body body, const __grid_constant__ Positions groups, int steps,
                  Monitor* monitor) {
  __shared__ unsigned long long total;
  if (threadIdx.x == 0) total = 0;
  await_earlier_kernels();
  unsigned active = 0;
  for (Index i = Index{blockIdx.x} * block_threads + threadIdx.x; i < groups.count();
       i += Index{gridDim.x} * block_threads)
    active += body(groups[i], {steps * blockIdx.y / gridDim.y, steps * (blockIdx.y + 1) / gridDim.y});
  active = __reduce_add_sync(whole_warp, active);
  __syncthreads();
  if (lane_index() == 0) atomicAdd(&total, active);
  __syncthreads();
  if (threadIdx.x == 0 && total > 0) atomicAdd(reinterpret_cast<unsigned long long*>(&monitor->active), total);
}

template <class Body>
void write_groups(const Card& card, const Body& body, const Binding& io) {
  const Positions groups(body.groups());
  const Index most_blocks = card.multiprocessors * blocks_per_multiprocessor;
  const Index blocks = std::min(ceil_div(groups.count(), block_threads), most_blocks);
  const dim3 grid(grid_blocks(blocks), static_cast<unsigned>(std::min(most_blocks / blocks, io.steps)));
  launch(card.stream, {grid}, groups_kernel<Body>, body, groups, static_cast<int>(io.steps),
         io.output<Monitor>(1).data());
}

void count_spikes(const Card& card, const CountSpikes& op, const Binding& io, Blend /*blend*/) {
  if (op.is_cellwise()) return write_groups(card, CountSpikes::Body<true>(op, io), io);
  write_groups(card, CountSpikes::Body<false>(op, io), io);
}

void join_spikes(const Card& card, const JoinSpikes& op, const Binding& io, Blend /*blend*/) {
  static_assert(sizeof(JoinSpikes::Body) + sizeof(Positions) < 4000, "a kernel's arguments have 4 KB");
  write_groups(card, JoinSpikes::Body(op, io), io);
}

template <int Width>
struct PoolPackedBody {
  PoolPacked op;
  View<const std::uint32_t> in;
  View<float> out;
  BlendIn<float> blend;

  __device__ void operator()(const Dims& at) const {
    const std::array<float, Width> values = op.at<Width>(at_own_step(in), at);
    Lanes<Width> lanes;
#pragma unroll
    for (int i = 0; i < Width; ++i) lanes.lane[i] = values[i];
    lanes.blend_into(&at_own_step(out)[at], blend);
  }
};

void pool_packed(cudaStream_t stream, const PoolPacked& op, const Binding& io, Blend blend) {
  View<const std::uint32_t> in = io.input<std::uint32_t>(0);
  View<float> out = io.output(0);
  op.join_lines(in.layout, out.layout);
  for_each_lanes<PoolPackedBody>(stream, {out.extent(), io.steps}, out.layout.has_feature_vectors(vector_width), op, in,
                                 out, blend);
}

}  // namespace

void add_packed_kernels(KernelTable& table, const Card& card) {
  table.add_blocked<CountSpikes>(native_route, std::bind_front(count_spikes, card));
  table.add_blocked<JoinSpikes>(native_route, std::bind_front(join_spikes, card));
  table.add_blocked<PoolPacked>(native_route, std::bind_front(pool_packed, card.stream));
}

}  // namespace gsyn::cuda
