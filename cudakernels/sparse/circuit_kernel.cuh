#pragma once

// The steps of a circuit. A warp takes the 32 neurons of one word of flags through a round, and lists their spikes.
// Once all thread blocks have met, the warps share out the rows of the listed spikes, and meet again. Where rows are
// short, each warp sends its own spikes instead, which saves the first meeting.

#include "cudakernels/neurons/update.cuh"
#include "cudakernels/sparse/send.cuh"

namespace gsyn::cuda {

template <class Forms>
struct CircuitLaunch {
  struct Member {
    MemberOperands own;
    alignas(8) char neurons[Forms::operand_bytes];
  };

  CircuitOperands io;
  Member members[Forms::most_members];
};

/// One warp's neurons in one round.
struct Job {
  const CircuitMemory& memory;
  const MemberOperands& member;
  const Clock* clocks;
  std::uint32_t* wire;
  unsigned element;
  unsigned word;  ///< within the member
  int first_step;
  int end_step;

  __device__ unsigned neuron() const { return word * warp_size + lane_index(); }
  __device__ bool is_real() const { return neuron() < member.neurons; }

  __device__ float* activity() const {
    const View<float>& view = member.activity;
    if (view.buffer == nullptr || !is_real()) return nullptr;
    if (member.has_packed_samples) return view.data() + element * view.stride().n + neuron();
    return &view[unravel(Index{element} * member.neurons + neuron(), view.extent())];
  }

  /// Lane i keeps the flags of the round's step i, and writes them at the end.
  __device__ void note(int step, bool fired, unsigned& own_steps, unsigned& flags) const {
    const unsigned all = __ballot_sync(whole_warp, fired);
    if (lane_index() == step - first_step) flags = all;
    own_steps |= static_cast<unsigned>(fired) << (step - first_step);
  }
  __device__ void write(unsigned flags) const {
    const int step = first_step + lane_index();
    if (step >= end_step) return;
    std::uint32_t* frame =
        wire != nullptr ? wire + (step * memory.batch + element) * memory.words : memory.spikes(step, element);
    frame[member.first_word + word] = flags;
    if (member.monitor != nullptr && flags != 0 && element < clocks[step].live_batch)
      atomicAdd(reinterpret_cast<Count*>(&member.monitor->active), Count(__popc(flags)));
  }

  /// Both return a bit for each step in which the lane's neuron fired.
  __device__ unsigned read_source() const {
    const float* values = activity();
    unsigned fired = 0;
    unsigned flags = 0;
#pragma unroll 8
    for (int step = first_step; step < end_step; ++step)
      note(step, values != nullptr && values[step * member.activity.layout.frame] != 0, fired, flags);
    write(flags);
    return fired;
  }

  template <class Neuron>
  __device__ unsigned update(const char* operands) const;
};

/// The Neuron's `summed_channels` have a bit for each channel that has a sum in the ring.
template <class Neuron>
__device__ unsigned Job::update(const char* operands) const {
  const auto& neurons = *reinterpret_cast<const NeuronOperands<Neuron>*>(operands);
  constexpr int channel_count = Neuron::channel_count;
  // The input of so many steps is loaded together.
  constexpr int ahead = channel_count <= 2 ? 4 : (channel_count <= 4 ? 2 : 1);
  const unsigned own = min(neuron(), member.neurons - 1);
  const Index place = Index{element} * member.neurons + own;
  const Dims& extent = member.activity.extent();
  Items<Lanes<1>, Neuron::state_count> states;
  Items<Lanes<1>, Neuron::array_count> arrays;
#pragma unroll
  for (int s = 0; s < Neuron::state_count; ++s) states[s] = Lanes<1>::load(neurons.state(s) + place);
  load_arrays<Neuron, 1>(neurons, element, own,
                         Neuron::line_arrays > 0 ? own % static_cast<unsigned>(extent.x * extent.f) : 0, arrays);
  float* values = activity();
  unsigned fired = 0;
  unsigned flags = 0;
#pragma unroll 1
  for (int first = first_step; first < end_step; first += ahead) {
    long long sums[ahead][channel_count];
    float input[ahead][channel_count];
    float units[channel_count];
    const auto for_each_input = [&](const auto& visit) {
#pragma unroll
      for (int i = 0; i < ahead; ++i) {
        if (i > 0 && first + i >= end_step) break;
        auto* cell = reinterpret_cast<long long*>(memory.sums(first + i, element)) + member.first_cell + neuron();
#pragma unroll
        for (int c = 0, k = 0; c < channel_count; ++c) {
          const bool is_summed = (Neuron::summed_channels >> c & 1) != 0;
          visit(i, c, (Neuron::stored_channels >> c & 1) != 0, is_summed, k, cell + k * member.jobs * warp_size);
          k += is_summed;
        }
      }
    };
    for_each_input([&](int i, int c, bool is_stored, bool is_summed, int k, const long long* cell) {
      if (is_stored) input[i][c] = __ldcs(neurons.channel(c).at(first + i, place));
      if (is_summed) sums[i][c] = __ldcg(cell);
      if (is_summed && i == 0) units[c] = __ldg(memory.units + member.first_sum + k);
    });
    for_each_input([&](int i, int c, bool is_stored, bool is_summed, int /*k*/, long long* cell) {
      if (!is_summed) return;
      if (sums[i][c] != 0) __stcg(cell, 0LL);
      const float arrived = __ll2float_rn(sums[i][c]) * units[c];
      input[i][c] = is_stored ? input[i][c] + arrived : arrived;
    });
#pragma unroll 1
    for (int step = first; step < min(first + ahead, end_step); ++step) {
      const Clock& clock = clocks[step];
#pragma unroll
      for (int s = 0; s < Neuron::state_count; ++s) {
        if (maths::flushes_before(clock.sample_step)) flush(states[s]);
      }
      bool holds;
      const float spike = step_lane(neurons, 0, input[0], states, arrays,
                                    neurons.sites.at(clock, element, neurons.in_layer(own)), holds);
      float witness = with_channels<Neuron>(0, input[0]);
#pragma unroll
      for (int s = 0; s < Neuron::state_count; ++s) {
        witness = fmaf(states[s].lane[0], 0, witness);
        if ((Neuron::traced_states >> s & 1) != 0 && is_real()) states[s].store(neurons.trace(s).at(step, place));
      }
      if (is_real() && isnan(witness)) note_first(member.monitor->first_nan_step, clock.step);
      if (is_real() && !holds) note_first(member.monitor->first_breach_step, clock.step);
      if (values != nullptr) __stcs(values + step * member.activity.layout.frame, spike);
      note(step, is_real() && spike != 0, fired, flags);
#pragma unroll
      for (int i = 0; i < (ahead - 1) * channel_count; ++i)
        input[i / channel_count][i % channel_count] = input[i / channel_count + 1][i % channel_count];
    }
  }
#pragma unroll
  for (int s = 0; s < Neuron::state_count; ++s) {
    if (is_real()) states[s].store(neurons.state(s) + place);
  }
  write(flags);
  return fired;
}

__device__ inline void list_spikes(const Job& job, unsigned fired, uint2* list, unsigned* listed) {
  int through = __popc(fired);
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const int before = __shfl_up_sync(whole_warp, through, distance);
    if (lane_index() >= distance) through += before;
  }
  const unsigned first =
      __shfl_sync(whole_warp, lane_index() == warp_size - 1 ? atomicAdd(listed, through) : 0, warp_size - 1);
  for (uint2* entry = list + first + through - __popc(fired); fired != 0; fired &= fired - 1) {
    const int step = job.first_step + __ffs(static_cast<int>(fired)) - 1;
    __stcg(entry++,
           make_uint2(job.member.first_word * warp_size + job.neuron(), job.element * longest_circuit_block + step));
  }
}

__device__ inline void send_own_spikes(const Job& job, unsigned fired) {
  const Range row = fired != 0 ? row_of(job.memory, job.member.first_word * warp_size + job.neuron()) : Range{};
  share_stretches(row, 1, [&](int lane, const Range& links, int stride) {
    for (unsigned left = __shfl_sync(whole_warp, fired, lane); left != 0; left &= left - 1)
      send(job.memory, job.memory.reach(job.first_step + __ffs(static_cast<int>(left)) - 1, job.element), links,
           stride);
  });
}

__device__ inline void send_listed(const CircuitMemory& memory, const uint2* list, const unsigned* listed,
                                   unsigned pieces, unsigned warp, unsigned warps) {
  // A warp's first entry is loaded beside the count, since most rounds have no second.
  const uint2 guess = __ldcg(list + warp / pieces);
  const Index items = Index{__ldcg(listed)} * pieces;
  if (items <= warps) {
    if (warp >= items) return;
    const Range row = row_of(memory, guess.x);
    send(memory, memory.reach(guess.y % longest_circuit_block, guess.y / longest_circuit_block),
         {row.begin + warp % pieces * warp_size + lane_index(), row.end}, pieces * warp_size);
    return;
  }
  for (Index first = warp; first < items; first += warps * warp_size) {
    const Index item = first + lane_index() * warps;
    const uint2 entry = item < items ? __ldcg(list + item / pieces) : uint2{};
    Range row = item < items ? row_of(memory, entry.x) : Range{};
    row.begin += item % pieces * warp_size;
    share_stretches(row, pieces, [&](int lane, const Range& links, int stride) {
      const unsigned when = __shfl_sync(whole_warp, entry.y, lane);
      send(memory, memory.reach(when % longest_circuit_block, when / longest_circuit_block), links, stride);
    });
  }
}

/// Returns once every thread of the grid has called it as often. They then see each other's writes.
__device__ inline void meet(unsigned* arrivals, unsigned& awaited) {
  __syncthreads();
  if (gridDim.x == 1) return;
  awaited += gridDim.x;
  if (threadIdx.x == 0) {
    asm volatile("red.release.gpu.global.add.u32 [%0], 1;" : : "l"(arrivals) : "memory");
    for (unsigned seen = 0; seen < awaited;)
      asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(arrivals) : "memory");
  }
  __syncthreads();
}

/// `Forms::update(form, job, operands)` calls Job::update with that form's Neuron.
template <class Forms>
__global__ void __launch_bounds__(Forms::threads, 1)
    circuit_kernel(const __grid_constant__ CircuitLaunch<Forms> launch) {
  const CircuitOperands& io = launch.io;
  // Each meeting empties the first-level cache.
  __shared__ Index clock_words[longest_circuit_block * sizeof(Clock) / sizeof(Index)];
  auto* clocks = reinterpret_cast<Clock*>(clock_words);
  await_earlier_kernels(false);
  for (int step = io.first_step + threadIdx.x; step < io.end_step; step += blockDim.x) clocks[step] = io.clock[step];
  const CircuitMemory memory = io.memory.from(io.clock->step);
  __syncthreads();
  // Neighbouring warps lie on different multiprocessors.
  const unsigned warp = threadIdx.x / warp_size * gridDim.x + blockIdx.x;
  const unsigned warps = blockDim.x / warp_size * gridDim.x;
  const bool sends = io.pieces >= 0;
  const int ahead = sends && io.first_source < io.members ? io.round_steps : 0;
  unsigned awaited = 0;
  unsigned round = 0;

  for (int first = io.first_step - ahead; first < io.end_step; first += io.round_steps) {
    for (int begin = first < io.first_step ? io.first_source : 0, end; begin < io.members; begin = end, ++round) {
      for (end = begin + 1; end < io.first_source && !launch.members[end - 1].own.ends_level;) ++end;
      if (end >= io.first_source && (first + ahead < io.end_step || !sends)) end = io.members;
      const unsigned first_job = launch.members[begin].own.first_job;
      const unsigned jobs = launch.members[end - 1].own.first_job + launch.members[end - 1].own.jobs - first_job;
      unsigned* listed = io.counters->listed + round % 2;
      for (unsigned number = warp; number < jobs * memory.batch; number += warps) {
        const unsigned own = first_job + number % jobs;
        int m = begin;
        while (own >= launch.members[m].own.first_job + launch.members[m].own.jobs) ++m;
        const MemberOperands& member = launch.members[m].own;
        const int step = member.form < 0 ? first + ahead : first;
        const Job job{memory,        member,
                      clocks,        io.wire,
                      number / jobs, own - member.first_job,
                      step,          min(step + io.round_steps, io.end_step)};
        const unsigned fired =
            member.form < 0 ? job.read_source() : Forms::update(member.form, job, launch.members[m].neurons);
        if (!sends || !__any_sync(whole_warp, fired != 0)) continue;
        io.pieces > 0 ? list_spikes(job, fired, io.list, listed) : send_own_spikes(job, fired);
      }
      if (io.pieces > 0) {
        meet(&io.counters->arrivals, awaited);
        if (warp == 0 && lane_index() == 0) io.counters->listed[(round + 1) % 2] = 0;
        send_listed(memory, io.list, listed, io.pieces, warp, warps);
      }
      if (end >= io.first_source) end = io.members;
      if (sends && (end < io.members || first + io.round_steps < io.end_step)) meet(&io.counters->arrivals, awaited);
    }
  }

  if (!sends) return;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    if (atomicAdd(&io.counters->departures, 1) + 1 == gridDim.x) *io.counters = {};
  }
}

}  // namespace gsyn::cuda
