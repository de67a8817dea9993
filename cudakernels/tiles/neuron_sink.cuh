#pragma once

// The neurons and the pooling of an Advance, on the rows and columns that a lane has just summed. Files that include
// it are compiled without fused multiply-adds, so that neurons round exactly as on the CPU.

#include "cudakernels/launch.cuh"
#include "cudakernels/tiles/rows.cuh"
#include "ops/advance.hpp"

namespace gsyn::cuda {

using Count = unsigned long long;

// Threads are at different steps of the block, so a later one may get there first.
__device__ inline void note_nan(Monitor* monitor, Index step) {
  auto* first = reinterpret_cast<Count*>(&monitor->first_nan_step);
  if (atomicCAS(first, 0, step + 1) != 0) atomicMin(first, static_cast<Count>(step + 1));
}

template <class Neuron, bool Delivers>
struct NeuronSink {
  static constexpr bool steps_are_rows = false;
  static constexpr int channel_count = Neuron::channel_count;
  static constexpr int state_count = Neuron::state_count;

  struct Tally {
    unsigned active = 0;
    unsigned pooled = 0;
  };

  Neuron neuron;
  AdvanceOperands<Neuron> operands;
  RowOrder order;
  int channel;  ///< of the delivery
  bool wide;
  bool sole_input;  ///< the delivery goes to the first channel, and nothing else to any

  /// `columns` are those of one group.
  NeuronSink(const Neuron& equations, const Advance& op, const Binding& io, Index columns)
      : neuron(equations),
        operands(op, io),
        order(operands.packed.extent, op.pool, 1),
        channel(static_cast<int>(op.channel)),
        wide(columns % vector_width == 0 && operands.own.layout.has_feature_vectors(vector_width) &&
             (op.pool_cells() == 1 || operands.pooled.layout.has_feature_vectors(vector_width))),
        sole_input(Delivers && channel == 0 &&
                   std::ranges::all_of(operands.channels, [](const auto& frames) { return frames.first == nullptr; })) {
  }

  __device__ void report(const Tally& tally) const {
    __shared__ Count totals[2];
    if (threadIdx.x < 2) totals[threadIdx.x] = 0;
    const unsigned active = __reduce_add_sync(whole_warp, tally.active);
    const unsigned pooled = __reduce_add_sync(whole_warp, tally.pooled);
    __syncthreads();
    if (lane_index() < 2) atomicAdd(&totals[lane_index()], Count{lane_index() == 0 ? active : pooled});
    __syncthreads();
    if (threadIdx.x >= 2 || totals[threadIdx.x] == 0) return;
    Monitor* monitor = threadIdx.x == 0 ? operands.own.monitor : operands.pooled.monitor;
    atomicAdd(reinterpret_cast<Count*>(&monitor->active), totals[threadIdx.x]);
  }

  template <int Strips>
  class Tile {
   public:
    __device__ Tile(const NeuronSink& sink, const Spot& spot, Tally& tally) : sink_(sink), spot_(spot), tally_(tally) {
      const Layout& pooled = sink.operands.pooled.layout;
      const Dims window = sink.order.window_of(spot.rows[0], spot.feature());
      pooled_at_ = pooled.at(window);
      writes_pooled_ = spot.rows[0].valid && lane_index() / quad_size * 2 % sink.order.pool_cells() == 0 &&
                       window.z < pooled.extent.z && window.y < pooled.extent.y && window.x < pooled.extent.x;
#pragma unroll
      for (int s = 0; s < Strips; ++s) {
        existing_[s] = ((1U << spot.count(s, 0)) - 1) | ((1U << spot.count(s, 1)) - 1) << 8U;
#pragma unroll
        for (int k = 0; k < 2 * state_count; ++k)
          states_[k / 2].of[s][k % 2] =
              Octet::load(sink.operands.states[k / 2] + packed_at(s, k % 2), count(s, k % 2), sink.wide);
      }
    }

    __device__ void take(int step, const Sums<Strips>& sums) {
      const Clock& clock = sink_.operands.clock[step];
      const Index live_batch = __ldg(&clock.live_batch);
      const unsigned live = (spot_.rows[0].n < live_batch ? 0xFFU : 0) | (spot_.rows[1].n < live_batch ? 0xFF00U : 0);
#pragma unroll
      for (int s = 0; s < Strips; ++s) {
        Octet activity[2];
        const unsigned active = existing_[s] & (Delivers && sink_.sole_input ? update<true>(step, s, sums, activity)
                                                                             : update<false>(step, s, sums, activity));
        tally_.active += __popc(active & live);
        publish(step, s, active, activity);
        if constexpr (Neuron::spiking) pool(step, s, active, live);
      }
    }

    __device__ void finish() {
#pragma unroll
      for (int v = 0; v < state_count; ++v) {
#pragma unroll
        for (int k = 0; k < Strips * 2; ++k)
          states_[v].of[k / 2][k % 2].store(sink_.operands.states[v] + packed_at(k / 2, k % 2), count(k / 2, k % 2),
                                            sink_.wide);
      }
    }

   private:
    __device__ int count(int strip, int row) const { return __popc(existing_[strip] >> 8 * row & 0xFFU); }
    __device__ Dims position(int strip, int row) const {
      return spot_.rows[row].at(spot_.feature() + strip * strip_columns);
    }
    __device__ Index packed_at(int strip, int row) const { return sink_.operands.packed.at(position(strip, row)); }

    __device__ static Octet spikes_in(unsigned bits) {
      Octet spikes;
#pragma unroll
      for (int i = 0; i < lane_columns; ++i) spikes.value[i] = (bits >> i & 1U) != 0 ? 1.0F : 0.0F;
      return spikes;
    }

    // Returns a bit for each active neuron, a byte for each row.
    template <bool SoleInput>
    __device__ unsigned update(int step, int s, const Sums<Strips>& sums, Octet (&activity)[2]) {
      const AdvanceOperands<Neuron>& operands = sink_.operands;
      const Clock& clock = operands.clock[step];
      unsigned active = 0;
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        Octet inputs[channel_count]{};
        if constexpr (SoleInput) {
          inputs[0] = sums.of[s][r];
        } else {
#pragma unroll
          for (int c = 0; c < channel_count; ++c) {
            const Frames<const float>& stored = operands.channels[c];
            if (stored.first != nullptr)
              inputs[c] = Octet::load(stored.at(step, packed_at(s, r)), count(s, r), sink_.wide);
            if (Delivers && c == sink_.channel) inputs[c] += sums.of[s][r];
          }
        }
        const Index first_neuron = packed_at(s, r) - spot_.rows[r].n * operands.packed.stride.n;
        // A NaN in a channel reaches the state or the activity, but for a neuron that has neither to keep it.
        constexpr bool hides_nan = Neuron::spiking && state_count == 0;
        bool suspect = false;
        Octet witness;
#pragma unroll
        for (int i = 0; i < lane_columns; ++i) {
          typename Neuron::Channels channels;
          typename Neuron::State state;
#pragma unroll
          for (int c = 0; c < channel_count; ++c) channels[c] = inputs[c].value[i];
#pragma unroll
          for (int v = 0; v < state_count; ++v) state[v] = states_[v].of[s][r].value[i];
          const Site site{clock.sample_step, clock.first_sample + spot_.rows[r].n, first_neuron + i};
          const float result = sink_.neuron.step(channels, state, site);
#pragma unroll
          for (int v = 0; v < state_count; ++v) states_[v].of[s][r].value[i] = state[v];
          activity[r].value[i] = result;
          if (result != 0) active |= 1U << (8 * r + i);
          witness.value[i] = hides_nan && any_nan(channels) != 0 ? NAN : result;
          if constexpr (state_count == 1) witness.value[i] = state[0];
          if constexpr (state_count > 1) witness.value[i] = any_nan(state) != 0 ? NAN : result;
          if (i % 2 == 1) suspect |= isnan(witness.value[i - 1]) | isnan(witness.value[i]);
        }
        if (suspect) {
          unsigned nans = 0;
#pragma unroll
          for (int i = 0; i < lane_columns; ++i) nans |= isnan(witness.value[i]) ? 1U << i : 0;
          if ((nans << 8 * r & existing_[s]) != 0) note_nan(operands.own.monitor, clock.step);
        }
      }
      return active;
    }

    __device__ void publish(int step, int s, unsigned active, const Octet (&activity)[2]) const {
      const Outlet& own = sink_.operands.own;
      if (own.values != nullptr || own.bits != nullptr) {
#pragma unroll
        for (int r = 0; r < 2; ++r) {
          const Index at = own.layout.at(position(s, r)) + step * own.layout.frame;
          if (own.bits != nullptr && count(s, r) > 0) own.bits[at >> 3] = static_cast<std::uint8_t>(active >> 8 * r);
          if (own.values == nullptr) continue;
          (Neuron::spiking ? spikes_in(active >> 8 * r) : activity[r]).store(own.values + at, count(s, r), sink_.wide);
        }
      }
#pragma unroll
      for (int v = 0; v < state_count; ++v) {
        const Frames<float>& trace = sink_.operands.traces[v];
        if (trace.first == nullptr) continue;
#pragma unroll
        for (int r = 0; r < 2; ++r) states_[v].of[s][r].store(trace.at(step, packed_at(s, r)), count(s, r), sink_.wide);
      }
    }

    // A window's cells are the two rows of neighbouring quads.
    __device__ void pool(int step, int s, unsigned active, unsigned live) {
      const int cells = sink_.order.pool_cells();
      if (cells == 1) return;
      unsigned any = (active | active >> 8U) & 0xFFU;
      if (cells > 2) any |= __shfl_xor_sync(whole_warp, any, quad_size);
      if (cells > 4) {
        any |= __shfl_xor_sync(whole_warp, any, 2 * quad_size);
        if (cells > 8) any |= __shfl_xor_sync(whole_warp, any, 4 * quad_size);
      }
      if (!writes_pooled_ || existing_[s] == 0) return;
      const Outlet& pooled = sink_.operands.pooled;
      const Index at = pooled_at_ + step * pooled.layout.frame + s * strip_columns;
      tally_.pooled += __popc(any & live);
      if (pooled.bits != nullptr) pooled.bits[at >> 3] = static_cast<std::uint8_t>(any);
      if (pooled.values != nullptr) spikes_in(any).store(pooled.values + at, count(s, 0), sink_.wide);
    }

    const NeuronSink& sink_;
    const Spot& spot_;
    Tally& tally_;
    std::array<Sums<Strips>, state_count> states_;
    unsigned existing_[Strips];  ///< a bit for each neuron, a byte for each row
    Index pooled_at_;
    bool writes_pooled_;
  };
};

}  // namespace gsyn::cuda
