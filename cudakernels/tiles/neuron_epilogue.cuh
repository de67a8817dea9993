#pragma once

// The neurons and the pooling of a FusedUpdate, on the rows and columns that a lane has just summed. Files that include
// it are compiled without fused multiply-adds, so that neurons round exactly as on the CPU.

#include <ranges>

#include "compute/neurons/spiking.hpp"
#include "compute/ops/fused_update.hpp"
#include "cudakernels/launch.cuh"
#include "cudakernels/tiles/rows.cuh"

namespace gsyn::cuda {

using Count = unsigned long long;

// Threads are at different steps of the block, so a later one may get there first.
__device__ inline void note_not_finite(Monitor* monitor, Index step) {
  auto* first = reinterpret_cast<Count*>(&monitor->first_nan_step);
  if (atomicCAS(first, 0, step + 1) != 0) atomicMin(first, static_cast<Count>(step + 1));
}

/// Where the neurons' channels come from.
enum class InputMode {
  memory,
  sums_and_memory,
  sums_alone,  ///< and only bits go out. It is the common case, and worth a kernel without the others' registers
};

/// Whether the sums are all that comes in. Without a delivery, the first channel takes their place.
template <class Neuron>
bool is_lean(const FusedUpdate& op, const FusedOperands<Neuron>& operands) {
  const auto absent = [](const auto& frames) { return frames.first == nullptr; };
  const auto channels = operands.channels | std::views::drop(op.delivery ? 0 : 1);
  return op.channel == 0 && !op.addend && std::ranges::all_of(channels, absent) &&
         std::ranges::all_of(operands.traces, absent) && operands.own.values == nullptr &&
         operands.pooled.values == nullptr;
}

// One predicated instruction, where the compiler would take a select and half an addition.
__device__ inline unsigned with_flag(unsigned flags, bool wanted, unsigned flag) {
  asm("{ .reg .pred wanted; setp.ne.b32 wanted, %1, 0; @wanted or.b32 %0, %0, %2; }"
      : "+r"(flags)
      : "r"(int{wanted}), "r"(flag));
  return flags;
}

template <class Neuron, InputMode From>
struct NeuronEpilogue {
  static_assert(FusedUpdate::longest_block <= warp_size);
  static constexpr bool lean = From == InputMode::sums_alone;
  static constexpr bool steps_are_rows = false;
  static constexpr bool takes_reals = !lean;
  static constexpr int channel_count = Neuron::channel_count;
  static constexpr int state_count = Neuron::state_count;
  static_assert(channel_count <= 2);
  /// Whether a drive that is not finite may leave no trace in the state or the activity.
  static constexpr bool watches_drive = Neuron::spiking ? !std::is_same_v<Neuron, LifNeuron> : state_count > 1;
  /// In the other neurons, the activity is finite if the drive and the state are.
  static constexpr bool watches_activity = !Neuron::spiking && state_count != 1;

  struct Tally {
    unsigned active = 0;
    unsigned pooled = 0;
  };

  Neuron neuron;
  FusedOperands<Neuron> operands;
  RowOrder order;
  int steps;
  int channel;           ///< of the delivery
  unsigned frame_bytes;  ///< of the bits
  unsigned pooled_frame_bytes;
  bool wide;

  /// `columns` are those of one group.
  NeuronEpilogue(const Neuron& equations, const FusedUpdate& op, const Binding& io, Index columns)
      : neuron(equations),
        operands(op, io),
        order(operands.dense.extent, op.pool, 1),
        steps(static_cast<int>(io.steps)),
        channel(static_cast<int>(op.channel)),
        frame_bytes(static_cast<unsigned>(operands.own.bit_layout.frame / 8)),
        pooled_frame_bytes(static_cast<unsigned>(operands.pooled.bit_layout.frame / 8)),
        wide(columns % vector_width == 0 && has_vectors(operands.own) && has_vectors(operands.pooled)) {}

  static bool has_vectors(const Outlet& outlet) {
    return outlet.values == nullptr || outlet.layout.has_feature_vectors(vector_width);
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
    __device__ Tile(const NeuronEpilogue& epilogue, const LaneCoords& coords, Tally& tally, int first_step)
        : epilogue_(epilogue), tally_(tally) {
      const FusedOperands<Neuron>& operands = epilogue.operands;
      live_batches_ = static_cast<int>(operands.clock[min(lane_index(), epilogue.steps - 1)].live_batch);
      const Layout& pooled = operands.pooled.layout;
      const Dims window = epilogue.order.window_of(coords.rows[0], coords.feature());
      pooled_at_ = pooled.at(window);
      const bool leads = coords.rows[0].valid &&
                         (lane_index() / quad_size * 2 & (epilogue.order.pool_cells() - 1)) == 0 &&
                         window.z < pooled.extent.z && window.y < pooled.extent.y && window.x < pooled.extent.x;
      std::uint8_t* bits = operands.pooled.bits;
      pooled_bits_ = pinned(bits == nullptr ? nullptr : bits + (operands.pooled.bit_layout.at(window) >> 3));
      pooled_mask_ = pinned(leads ? 0xFFU : 0);
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        samples_[r] = coords.rows[r].n;
        dense_at_[r] = operands.dense.at(coords.rows[r].at(coords.feature()));
        stored_at_[r] = operands.own.layout.at(coords.rows[r].at(coords.feature()));
        bits_at_[r] = static_cast<unsigned>(operands.own.bit_layout.at(coords.rows[r].at(coords.feature())) >> 3);
        added_at_[r] = static_cast<unsigned>(operands.added.layout.at(coords.rows[r].at(coords.feature())) >> 3);
      }
#pragma unroll
      for (int s = 0; s < Strips; ++s) {
        existing_[s] = ((1U << coords.count(s, 0)) - 1) | ((1U << coords.count(s, 1)) - 1) << 8U;
#pragma unroll
        for (int k = 0; k < 2 * state_count; ++k)
          states_[k / 2].of[s][k % 2] = Fragment::load(operands.states[k / 2] + dense_at(s, k % 2),
                                                       restarts_at(first_step) ? 0 : count(s, k % 2), epilogue.wide);
      }
    }

    __device__ int restart(int step) {
      if (restarts_at(step)) {
#pragma unroll
        for (int v = 0; v < state_count; ++v) {
#pragma unroll
          for (int k = 0; k < Strips * 2 * lane_columns; ++k)
            states_[v].of[k / 16][k / 8 % 2].value[k % 8] = epilogue_.operands.starts[v];
        }
      }
      const unsigned later = epilogue_.operands.restarts >> step >> 1;
      return later == 0 ? epilogue_.steps : step + __ffs(static_cast<int>(later));
    }

    __device__ Sums<Strips> first_channel(int step) const {
      const Frames<const float>& stored = epilogue_.operands.channels[0];
      Sums<Strips> values;
#pragma unroll
      for (int k = 0; k < Strips * 2; ++k)
        values.of[k / 2][k % 2] = Fragment::load(stored.at(step, dense_at(k / 2, k % 2)),
                                                 stored.first == nullptr ? 0 : count(k / 2, k % 2), epilogue_.wide);
      return values;
    }

    /// Asks for what `take` reads, so that it arrives while the sums are made.
    __device__ void prefetch(int step) {
      if constexpr (From != InputMode::sums_and_memory) return;
      const FusedOperands<Neuron>& operands = epilogue_.operands;
#pragma unroll
      for (int k = 0; k < Strips * 2; ++k) {
        const int s = k / 2;
        const int r = k % 2;
        if ((existing_[s] >> 8 * r & 1U) == 0) continue;
        if (operands.added.buffer != nullptr) added_[s][r] = load_addend(step, s, r);
#pragma unroll
        for (int c = 0; c < channel_count; ++c) {
          if (operands.channels[c].first != nullptr)
            asm volatile("prefetch.global.L1 [%0];" ::"l"(operands.channels[c].at(step, dense_at(s, r))));
        }
      }
    }

    __device__ void take(int step, const Sums<Strips>& sums) {
      const int live_batch = __shfl_sync(whole_warp, live_batches_, step);
      const unsigned live = (samples_[0] < live_batch ? 0xFFU : 0) | (samples_[1] < live_batch ? 0xFF00U : 0);
#pragma unroll
      for (int s = 0; s < Strips; ++s) {
        unsigned active = 0;
#pragma unroll
        for (int r = 0; r < 2; ++r) {
          Fragment activity;
          // Aligned neighbours share their random numbers' work.
          constexpr bool may_draw = Neuron::spiking && state_count == 0;
          const unsigned own = may_draw && epilogue_.wide ? update<true>(step, s, r, sums.of[s][r], activity)
                                                          : update<false>(step, s, r, sums.of[s][r], activity);
          if constexpr (!lean) store_floats(step, s, r, Neuron::spiking ? spikes_in(own) : activity);
          active |= own << 8 * r;
        }
        active &= existing_[s];
        tally_.active += __popc(active & live);
        store_bits(step, s, active);
        if constexpr (Neuron::spiking) pool(step, s, active, live);
      }
    }

    /// Only the block's last sample leaves its state.
    __device__ void finish(int end) {
      if (end < epilogue_.steps) return;
#pragma unroll
      for (int v = 0; v < state_count; ++v) {
#pragma unroll
        for (int k = 0; k < Strips * 2; ++k)
          states_[v].of[k / 2][k % 2].store(epilogue_.operands.states[v] + dense_at(k / 2, k % 2), count(k / 2, k % 2),
                                            epilogue_.wide);
      }
    }

   private:
    __device__ bool restarts_at(int step) const { return (epilogue_.operands.restarts >> step & 1U) != 0; }

    // The empty asm keeps the compiler from holding every comparison with a count in registers through all the steps.
    __device__ int count(int strip, int row) const {
      unsigned existing = existing_[strip];
      asm volatile("" : "+r"(existing));
      return __popc(existing & 0xFFU << 8 * row);
    }
    __device__ Index dense_at(int strip, int row) const { return dense_at_[row] + strip * strip_columns; }
    __device__ Index stored_at(int step, int strip, int row) const {
      return stored_at_[row] + step * epilogue_.operands.own.layout.frame + strip * strip_columns;
    }

    __device__ static Fragment spikes_in(unsigned bits) {
      Fragment spikes;
#pragma unroll
      for (int i = 0; i < lane_columns; ++i) spikes.value[i] = (bits >> i & 1U) != 0 ? 1.0F : 0.0F;
      return spikes;
    }

    __device__ Fragment channel(int c, int step, int s, int r, const Fragment& sums) const {
      if constexpr (lean) {
        return c == 0 ? sums : Fragment{};
      } else {
        const Frames<const float>& stored = epilogue_.operands.channels[c];
        Fragment values{};
        if (stored.first != nullptr)
          values = Fragment::load(stored.at(step, dense_at(s, r)), count(s, r), epilogue_.wide);
        const bool delivered = From == InputMode::sums_and_memory && c == epilogue_.channel;
#pragma unroll
        for (int i = 0; i < lane_columns; ++i)
          values.value[i] = delivered ? values.value[i] + sums.value[i] : values.value[i];
        if (epilogue_.operands.added.buffer != nullptr && c == epilogue_.operands.addend.channel)
          add_addend(step, s, r, values);
        return values;
      }
    }

    __device__ std::uint32_t load_addend(int step, int s, int r) const {
      const View<const std::uint32_t>& added = epilogue_.operands.added;
      const Index eight = step * (added.layout.frame >> 3) + added_at_[r] + s * quad_size;
      return epilogue_.operands.addend.storage == Storage::counts
                 ? __ldg(added.buffer + eight)
                 : __ldg(reinterpret_cast<const std::uint8_t*>(added.buffer) + eight);
    }

    __device__ void add_addend(int step, int s, int r, Fragment& values) const {
      const FusedUpdate::Addend& addend = epilogue_.operands.addend;
      if (count(s, r) == 0) return;
      const std::uint32_t stored = From == InputMode::memory ? load_addend(step, s, r) : added_[s][r];
      const std::uint32_t counts = addend.storage == Storage::counts ? stored : PackedReader::spread(stored);
#pragma unroll
      for (int i = 0; i < lane_columns; ++i) values.value[i] += addend.gain * static_cast<float>(counts >> 4 * i & 15U);
    }

    // Returns a bit for each active neuron.
    template <bool Aligned>
    __device__ unsigned update(int step, int s, int r, const Fragment& sums, Fragment& activity) {
      const FusedOperands<Neuron>& operands = epilogue_.operands;
      const Clock& clock = operands.clock[step];
      Fragment inputs[channel_count];
#pragma unroll
      for (int c = 0; c < channel_count; ++c) inputs[c] = channel(c, step, s, r, sums);
      const Index first_neuron = dense_at(s, r) - samples_[r] * operands.dense.stride.n;
      const Index sample_step = clock.sample_step;
      const Index sample = clock.sample_of(samples_[r]);
      unsigned active = 0;
      // It stays 0 while the drives are finite. There are no registers to keep those.
      float witness = 0;
#pragma unroll
      for (int i = 0; i < lane_columns; ++i) {
        typename Neuron::Channels channels;
        typename Neuron::State state;
#pragma unroll
        for (int c = 0; c < channel_count; ++c) channels[c] = inputs[c].value[i];
#pragma unroll
        for (int v = 0; v < state_count; ++v) state[v] = states_[v].of[s][r].value[i];
        const Index neuron = Aligned ? ((first_neuron >> 2) + i / 4) << 2 | i % 4 : first_neuron + i;
        const Site site{sample_step, sample, neuron};
        const float result = epilogue_.neuron.step(channels, state, site);
#pragma unroll
        for (int v = 0; v < state_count; ++v) states_[v].of[s][r].value[i] = state[v];
        activity.value[i] = result;
        active = with_flag(active, result != 0, 1U << i);
        if constexpr (watches_drive && channel_count == 1) witness = fmaf(channels[0], 0, witness);
        if constexpr (watches_drive && channel_count == 2) witness = fmaf(Neuron::drive(channels), 0, witness);
      }
      // Without it the compiler keeps each neuron's comparison alive across the branch.
      asm volatile("" : "+r"(active));
      if (!isfinite(with_states(witness, s, r, activity)) && has_not_finite(witness, s, r, activity))
        note_not_finite(operands.own.monitor, clock.step);
      return active;
    }

    // It takes the values in pairs, so large finite ones can overflow it too.
    __device__ float with_states(float witness, int s, int r, const Fragment& activity) const {
#pragma unroll
      for (int i = 0; i < lane_columns; i += 2) {
#pragma unroll
        for (int v = 0; v < state_count; ++v)
          witness = fmaf(states_[v].of[s][r].value[i], states_[v].of[s][r].value[i + 1], witness);
        if constexpr (watches_activity) witness = fmaf(activity.value[i], activity.value[i + 1], witness);
      }
      return witness;
    }

    // The columns beyond the layer have no weights, and so no drive of their own.
    __device__ bool has_not_finite(float witness, int s, int r, const Fragment& activity) const {
      const int existing = count(s, r);
      bool found = existing > 0 && isnan(witness);
#pragma unroll
      for (int i = 0; i < lane_columns; ++i) {
        bool finite = true;
#pragma unroll
        for (int v = 0; v < state_count; ++v) finite &= isfinite(states_[v].of[s][r].value[i]);
        if constexpr (watches_activity) finite &= isfinite(activity.value[i]);
        found |= i < existing && !finite;
      }
      return found;
    }

    __device__ void store_floats(int step, int s, int r, const Fragment& activity) const {
      const FusedOperands<Neuron>& operands = epilogue_.operands;
      if (operands.own.values != nullptr)
        activity.store(operands.own.values + stored_at(step, s, r), count(s, r), epilogue_.wide);
#pragma unroll
      for (int v = 0; v < state_count; ++v) {
        const Frames<float>& trace = operands.traces[v];
        if (trace.first != nullptr)
          states_[v].of[s][r].store(trace.at(step, dense_at(s, r)), count(s, r), epilogue_.wide);
      }
    }

    __device__ void store_bits(int step, int s, unsigned active) const {
      std::uint8_t* bits = epilogue_.operands.own.bits;
      if (bits == nullptr) return;
      bits += std::size_t{static_cast<unsigned>(step)} * epilogue_.frame_bytes + s * quad_size;
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        if ((existing_[s] >> 8 * r & 1U) != 0) __stcg(bits + bits_at_[r], static_cast<std::uint8_t>(active >> 8 * r));
      }
    }

    // A window's cells are the two rows of neighbouring quads.
    __device__ void pool(int step, int s, unsigned active, unsigned live) {
      const int cells = epilogue_.order.pool_cells();
      if (cells == 1) return;
      unsigned any = (active | active >> 8U) & 0xFFU;
      any |= __shfl_xor_sync(whole_warp, any, cells > 2 ? quad_size : 0);
      if (cells > 4) {
        any |= __shfl_xor_sync(whole_warp, any, 2 * quad_size);
        any |= __shfl_xor_sync(whole_warp, any, cells > 8 ? 4 * quad_size : 0);
      }
      const bool writes = (pooled_mask_ & existing_[s]) != 0;
      const Outlet& pooled = epilogue_.operands.pooled;
      const Index at = pooled_at_ + step * pooled.layout.frame + s * strip_columns;
      tally_.pooled += __popc(any & live & pooled_mask_);
      const std::size_t byte =
          std::size_t{static_cast<unsigned>(step)} * epilogue_.pooled_frame_bytes + s * strip_columns / 8;
      if (writes && pooled_bits_ != nullptr) __stcg(pooled_bits_ + byte, static_cast<std::uint8_t>(any));
      if (!lean && writes && pooled.values != nullptr)
        spikes_in(any).store(pooled.values + at, count(s, 0), epilogue_.wide);
    }

    const NeuronEpilogue& epilogue_;
    Tally& tally_;
    std::array<Sums<Strips>, state_count> states_;
    unsigned existing_[Strips];  ///< a bit for each neuron, a byte for each row
    int live_batches_;           ///< each lane has that of one step
    int samples_[2];
    Index dense_at_[2];
    Index stored_at_[2];
    unsigned bits_at_[2];  ///< in eights of elements
    unsigned added_at_[2];
    std::uint32_t added_[Strips][2]{};
    Index pooled_at_;
    std::uint8_t* pooled_bits_;
    unsigned pooled_mask_;  ///< empty but in the lanes that write a window's result
  };
};

}  // namespace gsyn::cuda
