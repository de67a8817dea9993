// Listed synapses on the `events` route. Active neurons add to their targets in 64-bit fixed point, where the order
// of atomic additions cannot change a bit. Each sample's unit follows from the largest sum that it could reach.

#include "compute/ops/sparse.hpp"

#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"

namespace gsyn::cuda {
namespace {

using Fixed = unsigned long long;

// About as many as a large card runs at once.
constexpr Index card_warps = 8192;

// Sizes order as their bits do, and NaN lies above them all.
__device__ unsigned size_bits(float value) { return __float_as_uint(fabsf(value)); }

__device__ void raise_to_warp_peak(unsigned* peak, unsigned own) {
  const unsigned largest = __reduce_max_sync(whole_warp, own);
  if (lane_index() == 0 && largest > *peak) atomicMax(peak, largest);
}

// Each warp stays within one sample, and no thread leaves early.
struct Work {
  SparseHistory history;
  SynapseTable table;
  const unsigned* largest_weight;
  View<const float> in;
  const float* weights;
  View<float> out;
  float* frames;
  Fixed* sums;
  double* units;  // for each sample
  Positions sources;
  Positions targets;
  BlendIn<float> blend;
  const Clock* clock;
  MethodTally* tally;
  std::optional<Release> release;

  __device__ SparseFrame& frame(Index delay, Index sample) const {
    return history.frame(frames, clock->step - delay, sample);
  }
};

// Positions are (sample, 0, 0, delay rank, neuron).

struct Remember : Work {
  __device__ void operator()(const Dims& at) const {
    float value = 0;
    if (at.f < sources.count()) {
      Dims from = sources[at.f];
      from.n = at.n;
      value = in[from];
    }
    SparseFrame& latest = frame(0, at.n);
    if (const unsigned active = __ballot_sync(whole_warp, value != 0); active != 0) {
      const int first = __shfl_sync(whole_warp, lane_index() == 0 ? atomicAdd(&latest.count, __popc(active)) : 0, 0);
      if (value != 0) latest.events()[first + __popc(active % (1U << lane_index()))] = {static_cast<int>(at.f), value};
      raise_to_warp_peak(&latest.peak, size_bits(value));
    }
    if (at.f < targets.count()) sums[at.n * targets.count() + at.f] = 0;
    if (at.f == 0) frame(-1, at.n) = {};
  }
};

// What 1 becomes in fixed point. It is NaN where some activity is not finite.
struct ChooseUnit : Work {
  __device__ void operator()(const Dims& at) const {
    unsigned own = 0;
#pragma unroll 4
    for (Index rank = lane_index(); rank < table.delay_count; rank += warp_size)
      own = max(own, frame(table.delays[rank], at.n).peak);
    const float largest = release && release->rate_step > 0 ? 1 : __uint_as_float(__reduce_max_sync(whole_warp, own));
    const double bound = double{largest} * __uint_as_float(*largest_weight) * *table.fan_in;
    if (at.f == 0) units[at.n] = !isfinite(bound) ? nan("") : (bound == 0 ? 1 : scalbn(1.0, 61 - ilogb(bound)));
  }
};

// The warps of one delay take turns at its events, so that a few events still spread over the card.
struct Scatter : Work {
  Index warps;

  __device__ void operator()(const Dims& at) const {
    const int delay = table.delays[at.x];
    SparseFrame& past = frame(delay, at.n);
    for (Index first = at.f / warp_size; first < past.count; first += warps * warp_size) {
      const Index i = first + lane_index() * warps;
      const SparseFrame::Event event = i < past.count ? past.events()[i] : SparseFrame::Event{};
      deliver(at, event.value, i < past.count ? table.links_of(event.source, delay) : Range{});
    }
  }

  __device__ void deliver(const Dims& at, float own, const Range& links) const {
    unsigned active = __ballot_sync(whole_warp, links.size() > 0);
    if (active == 0) return;
    const double unit = units[at.n];
    for (; active != 0; active &= active - 1) {
      const int lane = __ffs(static_cast<int>(active)) - 1;
      const float value = __shfl_sync(whole_warp, own, lane);
      const Index end = __shfl_sync(whole_warp, static_cast<int>(links.end), lane);
      for (Index i = __shfl_sync(whole_warp, static_cast<int>(links.begin), lane) + lane_index(); i < end;
           i += warp_size) {
        const SynapseTable::Link link = table.links[i];
        const float passed = release ? release->passed(value, *clock, at.n, link.synapse) : value;
        atomicAdd(&sums[at.n * targets.count() + link.target],
                  static_cast<Fixed>(__double2ll_rn(unit * passed * weights[link.synapse])));
      }
    }
  }
};

struct Collect : Work {
  __device__ void operator()(const Dims& at) const {
    const double unit = units[at.n];
    if (at.f >= targets.count()) return;
    Dims to = targets[at.f];
    to.n = at.n;
    blend.store(out[to], static_cast<float>(
                             static_cast<double>(static_cast<long long>(sums[at.n * targets.count() + at.f])) / unit));
    if (at.n == 0 && at.f == 0 && tally != nullptr) ++tally->event_steps;
  }
};

struct LargestWeight {
  const float* weights;
  Index count;
  unsigned* largest;

  __device__ void operator()(const Dims& at) const {
    raise_to_warp_peak(largest, at.f < count ? size_bits(weights[at.f]) : 0);
  }
};

Dims whole_warps(Index batch, Index ranks, Index neurons) { return {batch, 1, 1, ranks, round_up(neurons, warp_size)}; }

Kernel plan(cudaStream_t stream, const Sparse& op, const std::optional<Release>& release, const Signature& signature) {
  const auto sample_of = [](const Layout& layout) {
    return Positions(Dims::of(1, layout.extent.space(), layout.extent.f));
  };
  const Positions sources = sample_of(signature.inputs[0]);
  const Positions targets = sample_of(signature.outputs[0]);
  const SparseHistory history = SparseHistory::of(op, signature.inputs[0].extent);
  const Index table_bytes = SynapseTable::bytes(op, sources.count());
  Kernel kernel;
  kernel.reserve_scratch(history.batch * targets.count() * Index{sizeof(Fixed)});
  const Index units_offset = kernel.reserve_scratch(history.batch * Index{sizeof(double)});
  kernel.packed_bytes = table_bytes + Index{sizeof(unsigned)};
  kernel.pack = [=](const Binding& io) {
    // The largest weight follows the table, and starts as 0.
    std::vector<std::byte> host(table_bytes + sizeof(unsigned));
    SynapseTable::build(op, sources.count(), targets.count(), host.data());
    GSYN_CHECK(cudaMemcpyAsync(io.packed, host.data(), host.size(), cudaMemcpyHostToDevice, stream));
    GSYN_CHECK(cudaStreamSynchronize(stream));
    const Index count = std::ssize(op.list->entries);
    for_each(stream, whole_warps(1, 1, count),
             LargestWeight{io.input(1).data(), count, reinterpret_cast<unsigned*>(io.packed + table_bytes)});
  };
  kernel.launch = [=, delay_count = std::ssize(op.delays()), blend = signature.blend](const Binding& io) {
    const Work work{history,
                    SynapseTable::in(io.packed, delay_count, sources.count(), std::ssize(op.list->entries)),
                    reinterpret_cast<const unsigned*>(io.packed + table_bytes),
                    io.input(0),
                    io.input(1).data(),
                    io.output(0),
                    io.output(1).data(),
                    reinterpret_cast<Fixed*>(io.scratch),
                    reinterpret_cast<double*>(io.scratch + units_offset),
                    sources,
                    targets,
                    blend,
                    io.clock,
                    io.tally,
                    release};
    for_each(stream, whole_warps(history.batch, 1, std::max(sources.count(), targets.count())), Remember{work});
    for_each(stream, whole_warps(history.batch, 1, 1), ChooseUnit{work});
    const Index warps = std::min(ceil_div(card_warps, history.batch * delay_count), sources.count());
    for_each(stream, whole_warps(history.batch, delay_count, warps * warp_size), Scatter{work, warps});
    for_each(stream, whole_warps(history.batch, 1, targets.count()), Collect{work});
  };
  return kernel;
}

}  // namespace

void add_sparse_kernels(KernelTable& table, cudaStream_t stream) {
  add_sparse_route(table, events_route, std::bind_front(plan, stream));
}

}  // namespace gsyn::cuda
