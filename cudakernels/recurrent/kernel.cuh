#pragma once

// Takes a layer with a dense loop through some steps. A launch of more steps than the lag must be resident, since its
// thread blocks wait for each other's spikes.

#include "cudakernels/recurrent/neurons.cuh"
#include "cudakernels/recurrent/product.cuh"

namespace gsyn::cuda::recurrent {

/// What a thread block keeps beside its weights and sums.
template <Tiling Cut>
struct Notes {
  float scale[Cut.tiles * tile_neurons];
  float bias[Cut.tiles * tile_neurons];
  alignas(Clock) std::byte clocks[warp_size * sizeof(Clock)];
  unsigned flushes;  ///< a bit for each step
  unsigned blanks;   ///< likewise, where a restart lies within the lag

  __device__ const Clock& clock(int step) const { return reinterpret_cast<const Clock*>(clocks)[step]; }

  /// Every thread of the block must call it. A barrier must follow.
  __device__ void fill(const Operands& io, bool is_too_wide) {
    for (auto i = static_cast<int>(threadIdx.x); i < Cut.tiles * tile_neurons; i += Cut.threads()) {
      const int neuron = static_cast<int>(blockIdx.x) * Cut.tiles * tile_neurons + i;
      scale[i] = is_too_wide ? io.gain : io.gain * io.weights.unscale[neuron];
      bias[i] = io.bias != nullptr && neuron < io.neurons ? io.bias[neuron] : 0;
    }
    if (threadIdx.x >= warp_size) return;
    const Clock own = reinterpret_cast<Clock*>(clocks)[lane_index()] = io.clock[min(lane_index(), io.end_step - 1)];
    bool is_blank = false;
#pragma unroll 1
    for (const Index period : io.restart_periods) is_blank |= period > 0 && own.step % period < io.mailbox.lag;
    const unsigned flushing = __ballot_sync(whole_warp, maths::flushes_before(own.sample_step));
    const unsigned blank = __ballot_sync(whole_warp, is_blank);
    if (threadIdx.x != 0) return;
    flushes = flushing;
    blanks = blank;
  }
};

template <Tiling Cut>
__device__ void await_team(int team) {
  asm volatile("bar.sync %0, %1;" : : "r"(team + 1), "n"(Cut.warps * warp_size) : "memory");
}

/// Adds the warps' sums in their order, updates the neurons, and sends their spikes to the thread block's `words`.
template <class Neuron, Tiling Cut>
__device__ void update_and_send(OwnNeurons<Neuron, Cut>& neurons, const Notes<Cut>& notes, const float* sums, int step,
                                int warp, std::uint32_t* words) {
  static_assert(2 * Cut.rounds() <= warp_size, "each lane sends at most one word");
  const bool is_blank = (notes.blanks >> step & 1U) != 0;
  std::uint32_t spikes = 0;
#pragma unroll
  for (int round = 0; round < Cut.rounds(); ++round) {
    const float* first = sums + Cut.sum_place(neurons.in_team(warp, round) % Cut.neurons());
    float sum = *first;
#pragma unroll
    for (int other = 1; other < Cut.warps; ++other) sum += first[other * Cut.sum_floats()];
    const int neuron = neurons.in_block(warp, round);
    const float delivered = fmaf(is_blank ? 0 : sum, notes.scale[neuron], notes.bias[neuron]);
    const std::uint32_t both = __ballot_sync(whole_warp, neurons.update(round, notes.clock(step), delivered));
    if (lane_index() / 2 == round) spikes = both >> lane_index() % 2 * tile_neurons;
  }
  const int word = 2 * warp * Cut.rounds() + lane_index();
  if (lane_index() < 2 * Cut.rounds() && word < Cut.tiles * Cut.rows())
    asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" : : "l"(words + word), "r"(word_of(spikes)) : "memory");
}

template <class Neuron, Tiling Cut>
__device__ void take_steps(const Launch<Neuron>& launch) {
  extern __shared__ __align__(128) std::byte shared[];
  __shared__ Notes<Cut> notes;
  const Operands& io = launch.io;
  const std::byte* weights = io.weights.chunks + blockIdx.x * Cut.weight_bytes();
  for (auto at = static_cast<int>(threadIdx.x) * 16; at < Cut.shared_weight_bytes(); at += Cut.threads() * 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared + at)), "l"(weights + at)
                 : "memory");
  const int in_block = __shfl_sync(whole_warp, static_cast<int>(threadIdx.x) / warp_size, 0);
  const int team = Cut.teams == 1 ? 0 : in_block / Cut.warps;
  const int warp = in_block % Cut.warps;
  WarpProduct<Cut> product(Cut.holds_weights ? weights : shared, warp);
  const bool is_too_wide = Cut.parts > 1 && *io.weights.too_wide != 0;
  notes.fill(io, is_too_wide);
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();

  float* sums = reinterpret_cast<float*>(shared + Cut.shared_weight_bytes()) + team * Cut.warps * Cut.sum_floats();
  const auto shares = static_cast<int>(gridDim.y);
  unsigned active = 0;
  for (int group = team * shares + static_cast<int>(blockIdx.y); group < io.mailbox.groups;
       group += Cut.teams * shares) {
    OwnNeurons<Neuron, Cut> neurons(launch, group, warp);
    const std::uint32_t* received = io.mailbox.at(io.first_step, group);
    std::uint32_t* sent = io.mailbox.at(io.first_step + io.mailbox.lag, group) + blockIdx.x * Cut.tiles * Cut.rows();
#pragma unroll 1
    for (int step = io.first_step; step < io.end_step; ++step) {
      product.receive(received);
      neurons.start(step, (notes.flushes >> step & 1U) != 0);
      float* own_sums = sums + warp * Cut.sum_floats();
      is_too_wide ? product.add_events(own_sums) : product.multiply(own_sums);
      await_team<Cut>(team);
      update_and_send(neurons, notes, sums, step, warp, sent);
      active += neurons.end(step, notes.clock(step));
      received += io.mailbox.slot_words();
      sent += io.mailbox.slot_words();
      await_team<Cut>(team);
    }
    neurons.store_states();
  }
  add_active({active}, {io.monitor});
  if (is_too_wide && io.tally != nullptr && blockIdx.x + blockIdx.y + threadIdx.x == 0) {
    io.tally->event_steps += io.end_step - io.first_step;
    io.tally->weights_too_wide = true;
  }
}

/// `Members` are those of the Tiling.
template <class Neuron, auto... Members>
__global__ void __launch_bounds__(Tiling{Members...}.threads(), 1)
    recurrent_kernel(const __grid_constant__ Launch<Neuron> launch) {
  take_steps<Neuron, Tiling{Members...}>(launch);
}

}  // namespace gsyn::cuda::recurrent
