// Listed synapses on the `events` route. Active neurons add to their targets in 64-bit fixed point, where the order
// of atomic additions cannot change a bit. Each sample's unit follows from the largest sum that it could reach.

#include "compute/ops/sparse.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"
#include "cudakernels/sparse/active_links.cuh"

namespace gsyn::cuda {
namespace {

using Fixed = unsigned long long;

// Sizes order as their bits do, and NaN lies above them all.
__device__ unsigned size_bits(float value) { return __float_as_uint(fabsf(value)); }

__device__ void raise_to_warp_peak(unsigned* peak, unsigned own) {
  const unsigned largest = __reduce_max_sync(whole_warp, own);
  if (lane_index() == 0 && largest > *peak) atomicMax(peak, largest);
}

Positions sample_of(const Layout& layout) { return Positions(Dims::of(1, layout.extent.space(), layout.extent.f)); }

// Each warp then stays within one sample, and no thread leaves early.
Dims whole_warps(Index batch, Index neurons) { return {batch, 1, 1, 1, round_up(neurons, warp_size)}; }

struct Remember {
  RememberActivity op;
  ActivityHistory unset;
  View<const float> in;
  Positions neurons;
  float* traces;
  float* u;
  float* depleted;
  const Clock* clock;

  __device__ void operator()(const Dims& at) const {
    const ActivityHistory history = unset.at(unset.memory, clock->step);
    float value = 0;
    if (at.f < history.neurons) {
      Dims from = neurons[at.f];
      from.n = at.n;
      value = in[from];
      const Index own = at.n * history.neurons + at.f;
      if (u != nullptr) value = op.short_term->released(value, u[own], depleted[own]);
      history.values(0, at.n)[at.f] = value;
      const auto trace = [&](Index age) -> float& { return traces[history.frame(age, at.n) * history.neurons + at.f]; };
      if (traces != nullptr)
        trace(0) = at.n < clock->live_batch ? op.next_trace(trace(1), history.values(1, at.n)[at.f], value) : 0;
    }
    const unsigned flags = __ballot_sync(whole_warp, value != 0);
    if (lane_index() == 0) history.flags(0, at.n)[at.f / warp_size] = flags;
    if (flags != 0) raise_to_warp_peak(history.peaks(0, at.n) + ActivityHistory::of_values, size_bits(value));
    if (at.f < ActivityHistory::peak_count) history.peaks(history.slots - 1, at.n)[at.f] = 0;
  }
};

struct Work {
  ActiveSynapses unset;
  RowWarps warps;
  const unsigned* largest_weight;  // null where each step finds it
  const float* weights;
  Index weights_stride;
  View<float> out;
  Fixed* sums;  // they are 0 between the steps
  Positions targets;
  BlendIn<float> blend;
  const Clock* clock;
  MethodTally* tally;
  std::optional<Release> release;

  __device__ ActiveSynapses active() const {
    return {unset.table, unset.history.at(unset.history.memory, clock->step), unset.is_delayed};
  }

  // What 1 becomes in fixed point. It is NaN where some activity is not finite.
  __device__ double unit(const ActiveSynapses& now, Index element) const {
    unsigned own = 0;
#pragma unroll 4
    for (Index rank = lane_index(); rank < now.ages(); rank += warp_size)
      own = max(own, now.history.peaks(now.age(rank), element)[ActivityHistory::of_values]);
    const float value = release && release->rate_step > 0 ? 1 : __uint_as_float(__reduce_max_sync(whole_warp, own));
    const unsigned weight =
        largest_weight != nullptr ? *largest_weight : now.history.peaks(0, element)[ActivityHistory::of_weights];
    const double bound = double{value} * __uint_as_float(weight) * now.table.fan_in();
    return !isfinite(bound) ? nan("") : (bound == 0 ? 1 : scalbn(1.0, 61 - ilogb(bound)));
  }
};

// Positions are (0, 0, 0, warp, lane).

struct FindLargestWeight : Work {
  __device__ void operator()(const Dims& at) const {
    const ActiveSynapses now = active();
    Index element = -1;
    unsigned own = 0;
    for_each_active(
        now, warps, at.x, [&](Index found) { element = found; },
        [&](Index /*age*/, Index /*neuron*/, Index link) {
          own = max(own, size_bits(weights[element * weights_stride + now.table.links()[link].place]));
        });
    if (element >= 0) raise_to_warp_peak(now.history.peaks(0, element) + ActivityHistory::of_weights, own);
  }
};

struct Scatter : Work {
  __device__ void operator()(const Dims& at) const {
    const ActiveSynapses now = active();
    Index element = 0;
    double one = 0;
    for_each_active(
        now, warps, at.x, [&](Index found) { one = unit(now, element = found); },
        [&](Index age, Index neuron, Index i) {
          const SynapseTable::Link link = now.table.links()[i];
          const float value = now.history.values(age, element)[neuron];
          const float passed =
              release ? release->passed(value, *clock, element, now.table.number_of(link.place)) : value;
          atomicAdd(&sums[element * targets.count() + link.partner],
                    static_cast<Fixed>(__double2ll_rn(one * passed * weights[element * weights_stride + link.place])));
        });
  }
};

struct Collect : Work {
  __device__ void operator()(const Dims& at) const {
    const double one = unit(active(), at.n);
    if (at.f >= targets.count()) return;
    Dims to = targets[at.f];
    to.n = at.n;
    Fixed& sum = sums[at.n * targets.count() + at.f];
    blend.store(out[to], static_cast<float>(static_cast<double>(static_cast<long long>(sum)) / one));
    sum = 0;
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

Kernel plan(cudaStream_t stream, const Sparse& op, const std::optional<Release>& release, const Signature& signature) {
  const Index batch = signature.outputs[0].extent.n;
  const ActiveSynapses shape = op.active_by(op.transposed, batch);
  const Positions targets = sample_of(signature.outputs[0]);
  const Index sum_bytes = batch * targets.count() * Index{sizeof(Fixed)};
  const auto largest = [sum_bytes](const Binding& io) { return reinterpret_cast<unsigned*>(io.packed + sum_bytes); };
  Kernel kernel;
  kernel.packed_bytes = sum_bytes + Index{sizeof(unsigned)};
  if (!op.weights_adapt) {
    kernel.pack = [=](const Binding& io) {
      GSYN_CHECK(cudaMemsetAsync(largest(io), 0, sizeof(unsigned), stream));
      for_each(stream, whole_warps(1, op.count()),
               LargestWeight{io.input(Sparse::weights).data(), op.count(), largest(io)});
    };
  }
  kernel.launch = [=, adapts = op.weights_adapt, blend = signature.blend](const Binding& io) {
    const float* sent = io.input(Sparse::sent).buffer;
    const Work work{{shape.table.at(io.inputs[Sparse::table].buffer),
                     shape.history.at(io.output(Sparse::history).buffer, 0), shape.is_delayed},
                    RowWarps::of(shape),
                    adapts ? nullptr : largest(io),
                    sent != nullptr ? sent : io.input(Sparse::weights).data(),
                    sent != nullptr ? shape.table.synapses : 0,
                    io.output(Sparse::result),
                    reinterpret_cast<Fixed*>(io.packed),
                    targets,
                    blend,
                    io.clock,
                    io.tally,
                    release};
    const Dims warps{1, 1, 1, work.warps.count(), warp_size};
    if (adapts) for_each(stream, warps, FindLargestWeight{work});
    for_each(stream, warps, Scatter{work});
    for_each(stream, whole_warps(batch, targets.count()), Collect{work});
  };
  return kernel;
}

void remember(cudaStream_t stream, const RememberActivity& op, const Binding& io, Blend /*blend*/) {
  const ActivityHistory history = ActivityHistory::of(io.inputs[0].extent(), op.longest).at(io.output(0).buffer, 0);
  for_each(stream, whole_warps(history.batch, history.neurons),
           Remember{op, history, io.input(0), sample_of(io.inputs[0].layout),
                    io.optional_output(RememberActivity::traces).buffer, io.optional_output(RememberActivity::u).buffer,
                    io.optional_output(RememberActivity::depleted).buffer, io.clock});
}

}  // namespace

void add_sparse_kernels(KernelTable& table, cudaStream_t stream) {
  table.add_direct<RememberActivity>(native_route, std::bind_front(remember, stream));
  add_sparse_route(table, events_route, std::bind_front(plan, stream));
}

}  // namespace gsyn::cuda
