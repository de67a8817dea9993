#pragma once

// The kernel of a CodingStep. Its Neuron has one channel, which takes the whole drive.

#include "cudakernels/coding/tile.cuh"
#include "cudakernels/neurons/update.cuh"

namespace gsyn::cuda {

template <class Neuron>
struct CodingLaunch {
  CodingOperands io;
  NeuronOperands<Neuron> neurons;
};

// Turns the projected error in `values` into the activity. Without `Extras`, the code has no channels of its own.
template <bool Extras, int Blocks, class Neuron>
__device__ void update(const CodingOperands& io, const NeuronOperands<Neuron>& code, const CodingTile<Blocks>& tile,
                       int feature_block, LaneValues<Blocks>& values, typename CodingTile<Blocks>::Tally& tally) {
  constexpr int state_count = Neuron::state_count;
  // As many states as the registers hold are loaded at once.
  constexpr int together = std::min(2 * Blocks, state_count > 2 ? 2 : 8 / state_count);
  const int row_length = tile.tiling().x.cells * tile.tiling().features;
  const Index first_neuron = Index{tile.sample()} * tile.tiling().y.cells * row_length;
  float* stored[state_count];
#pragma unroll
  for (int s = 0; s < state_count; ++s) stored[s] = kept(code.state(s) + first_neuron);
#pragma unroll
  for (int first = 0; first < 2 * Blocks; first += together) {
    Lanes<4> states[together][state_count];
    int numbers[together];
    int in_line[together];
#pragma unroll
    for (int i = 0; i < together; ++i) {
      const auto at = tile.neurons_at(feature_block, lane_row((first + i) / 2, i % 2));
      numbers[i] = at.exist ? at.y * row_length + at.in_row : -1;
      in_line[i] = at.in_row;
#pragma unroll
      for (int s = 0; s < state_count; ++s) {
        if (at.exist) states[i][s] = Lanes<4>::load(stored[s] + numbers[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < together; ++i) {
      Lanes<4>& own = values[(first + i) / 2][i % 2];
      if (numbers[i] < 0) {
        own = Lanes<4>::all(0);
        continue;
      }
      const auto channel = [&](const Sheet<const float>& sheet) {
        return Extras && sheet ? Lanes<4>::load(sheet.of(tile.sample()) + numbers[i]) : Lanes<4>::all(0);
      };
      const Lanes<4> excitatory = channel(io.code_channels[0]);
      const Lanes<4> inhibitory = channel(io.code_channels[1]);
      Items<Lanes<4>, Neuron::array_count> arrays;
      load_arrays<Neuron, 4>(code, tile.sample(), numbers[i], in_line[i], arrays);
#pragma unroll
      for (int l = 0; l < 4; ++l) {
        const float drive = Extras ? (own.lane[l] + excitatory.lane[l]) - inhibitory.lane[l] : own.lane[l];
        bool holds;
        own.lane[l] = step_lane(code, l, &drive, states[i], arrays, {}, holds);
        if (own.lane[l] != 0) ++tally.active[CodingOperands::code];
        tally.watch(CodingOperands::code, states[i][0].lane[l]);
      }
#pragma unroll
      for (int s = 0; s < state_count; ++s) states[i][s].store(stored[s] + numbers[i]);
    }
  }
}

// Calls visit(a lane's four values, their place in the stored activity).
template <int Blocks, class Visit>
__device__ void for_each_stored(const CodingOperands& io, const CodingTile<Blocks>& tile, int feature_block,
                                LaneValues<Blocks>& values, const Visit& visit) {
  const Sheet<float>& sheet = io.activities[CodingOperands::code];
  float* const stored = sheet.of(tile.sample());
#pragma unroll
  for (int i = 0; i < 2 * Blocks; ++i) {
    const auto at = tile.neurons_at(feature_block, lane_row(i / 2, i % 2));
    if (at.exist) visit(values[i / 2][i % 2], stored + (at.y * sheet.row_stride + at.in_row));
  }
}

// A pass of its own on those rare steps leaves the update its registers.
template <int Blocks, class Neuron>
__device__ void flush_states(const NeuronOperands<Neuron>& code, const CodingTile<Blocks>& tile) {
  const int row_length = tile.tiling().x.cells * tile.tiling().features;
#pragma unroll 1
  for (int i = threadIdx.x / warp_size; i < 2 * Blocks * tile.tiling().feature_blocks; i += blockDim.x / warp_size) {
    const auto at = tile.neurons_at(i / (2 * Blocks), lane_row(i / 2 % Blocks, i % 2));
    if (!at.exist) continue;
    const Index first = (Index{tile.sample()} * tile.tiling().y.cells + at.y) * row_length + at.in_row;
#pragma unroll
    for (int s = 0; s < Neuron::state_count; ++s) {
      Lanes<4> state = Lanes<4>::load(code.state(s) + first);
      flush(state);
      state.store(code.state(s) + first);
    }
  }
}

// They are needed only after the first product, and may have to come from main memory.
template <int Blocks, class Neuron>
__device__ void prefetch_states(const NeuronOperands<Neuron>& code, const CodingTile<Blocks>& tile) {
  constexpr int line_floats = 32;
  constexpr int cells = Blocks * block_side;
  const auto at = tile.neurons_at(0, static_cast<int>(threadIdx.x / 4 % cells));
  if (!at.exist || threadIdx.x >= 4 * cells) return;
  const Index first =
      (Index{tile.sample()} * tile.tiling().y.cells + at.y) * tile.tiling().x.cells * tile.tiling().features +
      at.in_row - lane_term();
  for (int feature = threadIdx.x % 4 * line_floats; feature < tile.tiling().features; feature += 4 * line_floats) {
#pragma unroll
    for (int s = 0; s < Neuron::state_count; ++s)
      asm volatile("prefetch.global.L2 [%0];" : : "l"(code.state(s) + first + feature));
  }
}

/// `Known::tiling` is a constant, which spares most of the work on positions.
template <int Blocks, bool Extras, class Neuron, class Known>
__global__ void __launch_bounds__(CodingTile<Blocks>::threads, 512 / CodingTile<Blocks>::threads)
    step_kernel(const __grid_constant__ CodingLaunch<Neuron> launch) {
  const CodingOperands& io = launch.io;
  const NeuronOperands<Neuron>& code = launch.neurons;
  extern __shared__ __align__(16) float shared[];
  __shared__ unsigned active[CodingOperands::member_count];
  constexpr CodingGeometry geometry{Known::tiling};
  const CodingTile<Blocks> tile(geometry, io, shared);
  typename CodingTile<Blocks>::Tally tally;
  if (threadIdx.x < CodingOperands::member_count) active[threadIdx.x] = 0;
  await_earlier_kernels();
  const Index step = io.clock->step;
  const bool live = tile.sample() < io.clock->live_batch;
  if (maths::flushes_before(io.clock->sample_step)) flush_states(code, tile);
  prefetch_states(code, tile);
  const bool starts = io.restart_period > 0 ? step % io.restart_period == 0 : step == 0 && io.starts_silent;
  tile.find_error(step & 1, starts, tally);
  const bool stores_activity = io.activity_period > 0 && step % io.activity_period + 2 >= io.activity_period;
  __syncthreads();
  tile.split_windows();
  __syncthreads();
  tile.set_code([&](int block, LaneValues<Blocks>& values) {
    tile.project(block, values);
    update<Extras>(io, code, tile, block, values, tally);
    if (stores_activity)
      for_each_stored(io, tile, block, values, [](const Lanes<4>& own, float* place) { own.store(place); });
  });
#pragma unroll
  for (int member = 0; member < CodingOperands::member_count; ++member) {
    const unsigned count = __reduce_add_sync(whole_warp, tally.active[member]);
    if (lane_index() == 0 && count > 0) atomicAdd(&active[member], count);
    if (isnan(tally.witnesses[member])) note_first(io.monitors[member]->first_nan_step, step);
  }
  __syncthreads();
  if (live && threadIdx.x < CodingOperands::member_count && active[threadIdx.x] > 0)
    atomicAdd(reinterpret_cast<Count*>(&io.monitors[threadIdx.x]->active), active[threadIdx.x]);
  tile.reconstruct();
  __syncthreads();
  tile.overlay_patches(tile.piece(~step & 1));
}

}  // namespace gsyn::cuda
