#pragma once

// The steps of a circuit. A warp takes the 32 neurons of one word of flags through a round, and lists their spikes.
// Once all thread blocks have met, the warps share out the rows of the listed spikes, and meet again. Where rows are
// short, each warp sends its own spikes instead, which saves the first meeting.

#include "cudakernels/neurons/update.cuh"
#include "cudakernels/sparse/meeting.cuh"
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
  Meeting& meeting;  ///< that ends the round before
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
      add_to(reinterpret_cast<std::int64_t&>(member.monitor->active), __popc(flags));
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

/// The Neuron's `summed_channels` have a bit for each channel that has a sum in the ring. It also names the
/// `round_steps`.
template <class Neuron>
__device__ unsigned Job::update(const char* operands) const {
  const auto& neurons = *reinterpret_cast<const NeuronOperands<Neuron>*>(operands);
  constexpr int channel_count = Neuron::channel_count;
  // The input of so many steps is loaded together.
  constexpr int most_ahead = channel_count <= 2 ? 4 : (channel_count <= 4 ? 2 : 1);
  constexpr int ahead = Neuron::round_steps < most_ahead ? Neuron::round_steps : most_ahead;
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
  meeting.await();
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

/// Brings links to the L2 cache while the thread blocks meet.
__device__ inline void prefetch(const CircuitMemory::Link* links, Index begin, Index end) {
#if __CUDA_ARCH__ >= 900
  if (const auto bytes = static_cast<unsigned>((end / 2 - begin / 2) * 16); bytes > 0)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" : : "l"(links + begin / 2 * 2), "r"(bytes) : "memory");
#endif
}

__device__ inline void list_spikes(const Job& job, const Range& row, unsigned fired, ListedSpike* list) {
  // More would push each other out of the cache.
  constexpr Index most_prefetched_links = 1 << 20;
  if (fired == 0 || row.size() == 0) return;
  const unsigned place = job.meeting.reserve(__popc(fired));
  if ((place + 1) * row.size() <= most_prefetched_links) prefetch(job.memory.links, row.begin, row.end);
  for (ListedSpike* entry = list + place; fired != 0; fired &= fired - 1) {
    const int step = job.first_step + __ffs(static_cast<int>(fired)) - 1;
    __stcg(reinterpret_cast<longlong2*>(entry++), {row.begin << 8 | step, row.end << 24 | job.element});
  }
}

__device__ inline void send_own_spikes(const Job& job, const Range& row, unsigned fired) {
  share_stretches(fired != 0 ? row : Range{}, 1, [&](int lane, const Range& links, int stride) {
    for (unsigned left = __shfl_sync(whole_warp, fired, lane); left != 0; left &= left - 1)
      send(job.memory, job.memory.reach(job.first_step + __ffs(static_cast<int>(left)) - 1, job.element), links,
           stride);
  });
}

__device__ inline void send_listed(const CircuitMemory& memory, const ListedSpike* list, unsigned count,
                                   unsigned pieces, unsigned warp, unsigned warps) {
  const auto load = [list](Index i) { return __ldcg(reinterpret_cast<const longlong2*>(list + i)); };
  unsigned spike = warp / pieces;
  unsigned piece = warp % pieces;
  for (longlong2 next = spike < count ? load(spike) : longlong2{}; spike < count;) {
    const longlong2 own = next;
    const Index skipped = piece * warp_size + lane_index();
    piece += warps % pieces;
    spike += warps / pieces + (piece >= pieces ? 1 : 0);
    piece -= piece >= pieces ? pieces : 0;
    if (spike < count) next = load(spike);
    send(memory, memory.reach(static_cast<int>(own.x & 0xFF), own.y & 0xFFFFFF), {(own.x >> 8) + skipped, own.y >> 24},
         pieces * warp_size);
  }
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
  const CircuitMemory memory = Forms::with_constants(io.memory).from(io.clock->step);
  __syncthreads();
  // Neighbouring warps lie on different multiprocessors.
  const unsigned warp = __shfl_sync(whole_warp, threadIdx.x / warp_size, 0) * gridDim.x + blockIdx.x;
  const unsigned warps = blockDim.x / warp_size * gridDim.x;
  const bool sends = io.sends;
  const int ahead = Forms::has_sources && sends && io.first_source < io.members ? Forms::round_steps : 0;
  Meeting meeting(io.counters);

  for (int first = io.first_step - ahead; first < io.end_step; first += Forms::round_steps) {
    for (int begin = first < io.first_step ? io.first_source : 0, end; begin < io.members; begin = end) {
      for (end = begin + 1; end < io.first_source && !launch.members[end - 1].own.ends_level;) ++end;
      if (end >= io.first_source && (first + ahead < io.end_step || !sends)) end = io.members;
      const unsigned first_job = launch.members[begin].own.first_job;
      const unsigned jobs = launch.members[end - 1].own.first_job + launch.members[end - 1].own.jobs - first_job;
      for (unsigned number = warp; number < jobs * memory.batch; number += warps) {
        // A warp has the same neurons in each round, so it may load their states before the others have arrived.
        const unsigned own = first_job + number / memory.batch;
        const unsigned element = number % memory.batch;
        int m = begin;
        while (own >= launch.members[m].own.first_job + launch.members[m].own.jobs) ++m;
        const MemberOperands& member = launch.members[m].own;
        const bool is_source = Forms::has_sources && member.form < 0;
        const int step = is_source ? first + ahead : first;
        const Job job{memory,
                      member,
                      meeting,
                      clocks,
                      io.wire,
                      element,
                      own - member.first_job,
                      step,
                      min(step + Forms::round_steps, io.end_step)};
        // The row is on its way before it is known who fires.
        const Range row = sends ? row_of(memory, member.first_word * warp_size + job.neuron()) : Range{};
        const unsigned fired =
            is_source ? job.read_source() : Forms::update(member.form, job, launch.members[m].neurons);
        if (!sends || !__any_sync(whole_warp, fired != 0)) continue;
        meeting.await();
        io.pieces > 0 ? list_spikes(job, row, fired, io.list) : send_own_spikes(job, row, fired);
        __syncwarp();
      }
      if (io.pieces > 0) send_listed(memory, io.list, meeting.close_list(), io.pieces, warp, warps);
      if (end >= io.first_source) end = io.members;
      if (sends && (end < io.members || first + Forms::round_steps < io.end_step)) meeting.arrive();
    }
  }
  if (sends) meeting.leave();
}

}  // namespace gsyn::cuda
