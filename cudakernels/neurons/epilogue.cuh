#pragma once

// The neurons and the pooling of a FusedUpdate, on the rows and columns that a lane has just summed.
//
// Its Neuron also says what the launch has: `summed_channel` and `addend_channel`, or -1; `adds_counts`; `has_values`,
// `has_bits`, `pooled_values` and `pooled_bits`; whether the values are the same on each step (`is_held`);
// `pool_cells`; whether it `pools_channel`, and then whether it `takes_max` and stores `relay_values`; whether accesses
// are `wide`, also to `wide_outlets`, and neurons come in `whole_fours`; whether it `holds_arrays` by neuron in
// registers; `warpgroups`; and after a delivery the members of its ProductShape, and whether it `has_phases`.

#include "cudakernels/neurons/operands.cuh"
#include "cudakernels/tiles/slice.cuh"

namespace gsyn::cuda {

// One predicated instruction, where the compiler would take a select and half an addition.
__device__ inline unsigned with_flag(unsigned flags, bool wanted, unsigned flag) {
  asm("{ .reg .pred wanted; setp.ne.b32 wanted, %1, 0; @wanted or.b32 %0, %0, %2; }"
      : "+r"(flags)
      : "r"(int{wanted}), "r"(flag));
  return flags;
}

struct EpilogueOperands : FusedOperands {
  RowOrder order;
  Phases phases;
  int steps;
  float addend_gain;
  float pooling_gain;
  unsigned frame_bytes;  ///< of the bits
  unsigned pooled_frame_bytes;
};

template <class Neuron>
struct NeuronEpilogue {
  static constexpr bool steps_are_rows = false;
  static constexpr int segments = Neuron::segments;
  static constexpr int channel_count = Neuron::channel_count;
  static constexpr int state_count = Neuron::state_count;
  static constexpr int held_count = Neuron::holds_arrays ? Neuron::neuron_arrays : 0;
  static constexpr bool wide = Neuron::wide;
  static constexpr bool pools_spikes = Neuron::pool_cells > 1 && !Neuron::pools_channel;
  /// Of a lane's two rows, those that have neurons.
  static constexpr int neuron_rows = Neuron::pools_channel ? 1 : 2;

  GSYN_HOST_DEVICE static constexpr int warpgroups(bool /*real*/, int /*strips*/) { return Neuron::warpgroups; }

  __device__ static constexpr ProductShape shape() {
    return {segments, Neuron::resident, Neuron::eights, Neuron::width, Neuron::aligned != 0};
  }

  struct Tally {
    unsigned active = 0;
    unsigned other = 0;  ///< of the pooled layer, or of the relay
  };

  EpilogueOperands io;
  NeuronOperands<Neuron> neurons;

  __device__ void report(const Tally& tally) const {
    add_active({tally.active, tally.other},
               {io.own.monitor, Neuron::pools_channel ? io.relay.monitor : io.pooled.monitor});
  }

  /// Under a strided transpose, all the columns of a lane belong to one cell.
  __device__ LaneCoords outputs_of(LaneCoords coords) const {
    if constexpr (Neuron::has_phases) {
      const int phase = coords.column / io.phases.columns;
      coords.columns = io.phases.columns;
      coords.column -= phase * coords.columns;
#pragma unroll
      for (Row& row : coords.rows) {
        if (!io.phases.find_cell(phase, io.dense.extent, row.z, row.y, row.x)) row = {};
      }
    }
    return coords;
  }

  template <int Strips>
  class Tile {
   public:
    __device__ Tile(const NeuronEpilogue& epilogue, LaneCoords coords, Tally& tally, int first_step)
        : io_(epilogue.io), neurons_(epilogue.neurons), tally_(tally), feature_(coords.feature()) {
      const Clock& clock = io_.clock[min(lane_index(), io_.steps - 1)];
      live_batches_ = static_cast<int>(clock.live_batch);
      flushes_ = state_count > 0 ? __ballot_sync(whole_warp, maths::flushes_before(clock.sample_step)) : 0;
      if constexpr (pools_spikes) {
        const Dims window = io_.order.window_of(coords.rows[0], feature_);
        pooled_at_ = io_.pooled.layout.at(window);
        if (Neuron::pooled_bits) pooled_bits_ = pinned(io_.pooled.bits + (io_.pooled.bit_layout.at(window) >> 3));
        pooled_mask_ = pinned(leads_window(coords.rows[0], io_.pooled.layout.extent) ? 0xFFU : 0);
      }
      if constexpr (Neuron::pools_channel) move_to_window(coords);
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        const Dims at = coords.rows[r].at(feature_);
        samples_[r] = coords.rows[r].n;
        dense_at_[r] = io_.dense.at(at);
        stored_at_[r] = io_.own.layout.at(at);
        bits_at_[r] = static_cast<unsigned>(io_.own.bit_layout.at(at) >> 3);
        added_at_[r] = static_cast<unsigned>(io_.added.layout.at(at) >> 3);
        in_layer_[r] = neurons_.in_layer(in_tile(0, r));
      }
#pragma unroll
      for (int s = 0; s < Strips; ++s) {
        existing_[s] = existing_in(coords, s);
#pragma unroll
        for (int k = 0; k < 2 * state_count; ++k)
          states_[k / 2].of[s][k % 2] = Fragment::load(neurons_.state(k / 2) + dense_at(s, k % 2),
                                                       restarts_at(first_step) ? 0 : count(s, k % 2), wide);
#pragma unroll
        for (int k = 0; k < 2 * held_count; ++k)
          held_[k / 2].of[s][k % 2] = load_array(Neuron::line_arrays + k / 2, s, k % 2);
      }
    }

    __device__ int restart(int step) {
      // Otherwise the first product need not wait for the states to arrive.
      if (((io_.restarts | flushes_) >> step & 1U) != 0) {
        // One choice for both, as two branches would copy every state.
        const bool restarts = restarts_at(step);
        for_each_state([&](int v, float& state) {
          state = restarts | (fabsf(state) < maths::least_kept) ? (restarts ? neurons_.start(v) : 0) : state;
        });
      }
      const unsigned later = (io_.restarts | flushes_) >> step >> 1;
      return later == 0 ? io_.steps : step + __ffs(static_cast<int>(later));
    }

    /// Where no delivery makes the sums, a channel in memory takes their place.
    __device__ Sums<Strips> load_sums(int step) const {
      Sums<Strips> values{};
#pragma unroll
      for (int k = 0; Neuron::summed_channel >= 0 && k < Strips * 2; ++k)
        values.of[k / 2][k % 2] = load_channel(Neuron::summed_channel, step, k / 2, k % 2);
      return values;
    }

    /// Asks for the addend and the channels, so that they arrive while the sums are made.
    __device__ void prefetch(int step) {
#pragma unroll
      for (int k = 0; k < channel_count * Strips * 2; ++k) {
        const int c = k / 2 / Strips;
        if (is_stored(c) && channel_count_of(k / 2 % Strips, k % 2) > 0)
          asm volatile(
              "prefetch.global.L1 [%0];" ::"l"(neurons_.channel(c).at(step, channel_at(k / 2 % Strips, k % 2))));
      }
#pragma unroll
      for (int k = 0; Neuron::addend_channel >= 0 && k < Strips * 2; ++k) {
        if ((existing_[k / 2] >> 8 * (k % 2) & 1U) != 0) added_[k / 2][k % 2] = load_addend(step, k / 2, k % 2);
      }
    }

    /// Unless `Delivered`, the sums are those of `load_sums`.
    template <bool Delivered = true>
    __device__ void take(int step, const Sums<Strips>& sums) {
      const int live_batch = __shfl_sync(whole_warp, live_batches_, step);
      const unsigned live = (samples_[0] < live_batch ? 0xFFU : 0) | (samples_[1] < live_batch ? 0xFF00U : 0);
#pragma unroll
      for (int s = 0; s < Strips; ++s) {
        Items<Fragment, Neuron::array_count> arrays;
#pragma unroll
        for (int a = 0; a < Neuron::line_arrays; ++a) arrays[a] = load_line_array(a, s);
        unsigned active = 0;
#pragma unroll
        for (int r = 0; r < neuron_rows; ++r) {
          Items<Fragment, channel_count> inputs;
#pragma unroll
          for (int c = 0; c < channel_count; ++c) inputs[c] = channel<Delivered>(c, step, s, r, sums.of[s][r]);
          if constexpr (Neuron::pools_channel)
            inputs[0] = pool_channel(step, s, live, inputs[0], channel<Delivered>(0, step, s, 1, sums.of[s][1]));
#pragma unroll
          for (int a = Neuron::line_arrays; a < Neuron::array_count; ++a)
            arrays[a] =
                a - Neuron::line_arrays < held_count ? held_[a - Neuron::line_arrays].of[s][r] : load_array(a, s, r);
          Fragment activity;
          const unsigned own = update(step, s, r, inputs, arrays, activity);
          store_floats(step, s, r, Neuron::spikes ? spikes_in(own) : activity);
          active |= own << 8 * r;
        }
        active &= existing_[s];
        tally_.active += __popc(active & live);
        if constexpr (Neuron::has_bits) store_bits(step, s, active);
        if constexpr (pools_spikes) pool(step, s, active, live);
      }
    }

    /// Only the block's last sample leaves its state.
    __device__ void finish(int end) {
      if (end < io_.steps) return;
#pragma unroll
      for (int v = 0; v < state_count; ++v) {
#pragma unroll
        for (int k = 0; k < Strips * 2; k += 2 / neuron_rows)
          states_[v].of[k / 2][k % 2].store(neurons_.state(v) + dense_at(k / 2, k % 2), count(k / 2, k % 2), wide);
      }
    }

   private:
    __device__ static constexpr bool is_stored(int c) { return (Neuron::stored_channels >> c & 1U) != 0; }
    __device__ bool restarts_at(int step) const { return (io_.restarts >> step & 1U) != 0; }

    __device__ static unsigned existing_in(const LaneCoords& coords, int strip) {
      return ((1U << coords.count(strip, 0)) - 1) | ((1U << coords.count(strip, 1)) - 1) << 8U;
    }

    // Whether this lane writes the result of the row's window.
    __device__ bool leads_window(const Row& row, const Dims& pooled) const {
      const Dims window = io_.order.window_of(row, 0);
      return row.valid && (lane_index() / quad_size * 2 & (Neuron::pool_cells - 1)) == 0 && window.z < pooled.z &&
             window.y < pooled.y && window.x < pooled.x;
    }

    // Notes the relay's cells, and leaves the one cell of neurons that the lane has, if any.
    __device__ void move_to_window(LaneCoords& coords) {
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        relay_.channel_at[r] = io_.channels.at(coords.rows[r].at(feature_));
        relay_.stored_at[r] = io_.relay.layout.at(coords.rows[r].at(feature_));
      }
#pragma unroll
      for (int s = 0; s < Strips; ++s) relay_.existing[s] = existing_in(coords, s);
      const Row first = coords.rows[0];
      const Dims window = io_.order.window_of(first, 0);
      coords.rows[0] = coords.rows[1] = {first.step, first.n};
      if (leads_window(first, io_.dense.extent))
        coords.rows[0] = {
            first.step, first.n, static_cast<int>(window.z), static_cast<int>(window.y), static_cast<int>(window.x),
            true};
    }

    template <class Visit>
    __device__ void for_each_state(const Visit& visit) {
#pragma unroll
      for (int v = 0; v < state_count; ++v) {
#pragma unroll
        for (int k = 0; k < Strips * 2 * lane_columns; ++k) visit(v, states_[v].of[k / 16][k / 8 % 2].value[k % 8]);
      }
    }

    // The empty asm keeps the compiler from holding every comparison with a count in registers through all the steps.
    __device__ int count(int strip, int row) const {
      unsigned existing = existing_[strip];
      asm volatile("" : "+r"(existing));
      return __popc(existing & 0xFFU << 8 * row);
    }
    __device__ Index dense_at(int strip, int row) const { return dense_at_[row] + strip * strip_columns; }
    __device__ int channel_count_of(int strip, int row) const {
      return Neuron::pools_channel ? __popc(relay_.existing[strip] & 0xFFU << 8 * row) : count(strip, row);
    }
    __device__ Index channel_at(int strip, int row) const {
      return Neuron::pools_channel ? relay_.channel_at[row] + strip * strip_columns : dense_at(strip, row);
    }
    __device__ Index in_tile(int strip, int row) const {
      return dense_at(strip, row) - samples_[row] * io_.dense.stride.n;
    }

    __device__ static Fragment spikes_in(unsigned bits) {
      Fragment spikes;
#pragma unroll
      for (int i = 0; i < lane_columns; ++i) spikes.value[i] = (bits >> i & 1U) != 0 ? 1.0F : 0.0F;
      return spikes;
    }

    // It serves both rows. Only a strided transpose can have the second without the first.
    __device__ Fragment load_line_array(int a, int s) const {
      const int existing = Neuron::has_phases ? max(count(s, 0), count(s, 1)) : count(s, 0);
      return Fragment::load(neurons_.array(a) + (feature_ + s * strip_columns), existing, wide);
    }

    __device__ Fragment load_array(int a, int s, int r) const {
      if (a >= Neuron::line_arrays + Neuron::neuron_arrays) {
        Fragment values;
#pragma unroll
        for (float& value : values.value) value = count(s, r) > 0 ? neurons_.array(a)[samples_[r]] : 0;
        return values;
      }
      return Fragment::load(neurons_.array(a) + in_tile(s, r), count(s, r), wide);
    }

    __device__ Fragment load_channel(int c, int step, int s, int r) const {
      return Fragment::load(neurons_.channel(c).at(step, channel_at(s, r)), channel_count_of(s, r), wide);
    }

    template <bool Delivered>
    __device__ Fragment channel(int c, int step, int s, int r, const Fragment& sums) const {
      const bool is_summed = c == Neuron::summed_channel;
      const bool loads = is_stored(c) && (Delivered || !is_summed);
      Fragment values = loads ? load_channel(c, step, s, r) : (is_summed ? sums : Fragment{});
      if (loads && is_summed) values += sums;
      if (c != Neuron::addend_channel || count(s, r) == 0) return values;
      const std::uint32_t stored = Delivered ? added_[s][r] : load_addend(step, s, r);
      const std::uint32_t counts = Neuron::adds_counts ? stored : PackedReader::spread(stored);
#pragma unroll
      for (int i = 0; i < lane_columns; ++i)
        values.value[i] += io_.addend_gain * static_cast<float>(counts >> 4 * i & 15U);
      return values;
    }

    // Takes the lane's two rows of the relay's activity.
    __device__ Fragment pool_channel(int step, int s, unsigned live, Fragment first, Fragment second) {
      unsigned active = 0;
      float screen = 0;
#pragma unroll
      for (int i = 0; i < lane_columns; ++i) {
        active = with_flag(with_flag(active, first.value[i] != 0, 1U << i), second.value[i] != 0, 0x100U << i);
        screen = fmaf(first.value[i], second.value[i], screen);
      }
      tally_.other += __popc(active & live & relay_.existing[s]);
#pragma unroll
      for (int r = 0; Neuron::relay_values && r < 2; ++r) {
        (r == 0 ? first : second)
            .store(io_.relay.values + (relay_.stored_at[r] + step * io_.relay.layout.frame + s * strip_columns),
                   channel_count_of(s, r), Neuron::wide_outlets);
      }
      if (!isfinite(screen)) {
        unsigned not_finite = 0;
#pragma unroll
        for (int i = 0; i < lane_columns; ++i) {
          not_finite |= (isfinite(first.value[i]) ? 0 : 1U << i) | (isfinite(second.value[i]) ? 0 : 0x100U << i);
          // A maximum takes NaN for minus infinity.
          if (Neuron::takes_max && isnan(first.value[i])) first.value[i] = __uint_as_float(0xFF800000U);
        }
        if ((not_finite & relay_.existing[s]) != 0) note_first(io_.relay.monitor->first_nan_step, io_.clock[step].step);
      }
      const auto merge = [](float a, float b) { return Neuron::takes_max ? fmaxf(a, b) : a + b; };
#pragma unroll
      for (int i = 0; i < lane_columns; ++i) {
        float& value = first.value[i] = merge(first.value[i], second.value[i]);
#pragma unroll
        for (int quads = 1; quads < Neuron::pool_cells / 2; quads *= 2)
          value = merge(value, __shfl_xor_sync(whole_warp, value, quads * quad_size));
        value *= io_.pooling_gain;
      }
      return first;
    }

    __device__ std::uint32_t load_addend(int step, int s, int r) const {
      const Index eight = step * (io_.added.layout.frame >> 3) + added_at_[r] + s * quad_size;
      return Neuron::adds_counts ? __ldg(io_.added.buffer + eight)
                                 : __ldg(reinterpret_cast<const std::uint8_t*>(io_.added.buffer) + eight);
    }

    // Returns a bit for each active neuron.
    __device__ unsigned update(int step, int s, int r, const Fragment* inputs, const Fragment* arrays,
                               Fragment& activity) {
      const Clock& clock = io_.clock[step];
      const Index first = in_layer_[r] + s * strip_columns;
      maths::Site site = neurons_.sites.at(clock, samples_[r], first);
      unsigned active = 0;
      unsigned failed = 0;
      // It takes the telltales in pairs, so large finite ones can overflow it too.
      float screen = 0;
      Items<float, Neuron::telltale_count> telltales[2];
#pragma unroll
      for (int i = 0; i < lane_columns; ++i) {
        Items<float, channel_count> own_channels;
        Items<float, state_count> own_states;
        Items<float, Neuron::array_count> own_arrays;
#pragma unroll
        for (int c = 0; c < channel_count; ++c) own_channels[c] = inputs[c].value[i];
#pragma unroll
        for (int v = 0; v < state_count; ++v) own_states[v] = states_[v].of[s][r].value[i];
#pragma unroll
        for (int a = 0; a < Neuron::array_count; ++a) own_arrays[a] = arrays[a].value[i];
        // Aligned neighbours share their random numbers' work.
        site.neuron = Neuron::whole_fours ? ((first >> 2) + i / 4) << 2 | i % 4 : first + i;
        bool holds;
        const auto result =
            Neuron::step(own_channels, own_states, own_arrays, neurons_.coefficients(), site, holds, telltales[i % 2]);
#pragma unroll
        for (int t = 0; i % 2 == 1 && t < Neuron::telltale_count; ++t)
          screen = fmaf(telltales[0][t], telltales[1][t], screen);
#pragma unroll
        for (int v = 0; v < state_count; ++v) states_[v].of[s][r].value[i] = own_states[v];
        activity.value[i] = result;
        active = with_flag(active, result != 0, 1U << i);
        if constexpr (Neuron::has_requirement) failed |= holds ? 0 : 1U << i;
      }
      // Without it the compiler keeps each neuron's comparison alive across the branch.
      asm volatile("" : "+r"(active));
      if (!isfinite(screen) && has_not_finite(inputs, s, r, activity))
        note_first(io_.own.monitor->first_nan_step, clock.step);
      if ((failed << 8 * r & existing_[s]) != 0) note_first(io_.own.monitor->first_breach_step, clock.step);
      return active;
    }

    __device__ bool has_not_finite(const Fragment* inputs, int s, int r, const Fragment& activity) const {
      const int existing = count(s, r);
      bool found = false;
#pragma unroll
      for (int i = 0; i < lane_columns; ++i) {
        Items<float, channel_count> channels;
#pragma unroll
        for (int c = 0; c < channel_count; ++c) channels[c] = inputs[c].value[i];
        float witness = with_channels<Neuron>(Neuron::spikes ? 0 : activity.value[i], channels);
#pragma unroll
        for (int v = 0; v < state_count; ++v) witness = fmaf(states_[v].of[s][r].value[i], 0, witness);
        found |= i < existing && !isfinite(witness);
      }
      return found;
    }

    __device__ void store_floats(int step, int s, int r, const Fragment& activity) const {
      if (Neuron::has_values && (step == 0 || !Neuron::is_held))
        activity.store(io_.own.values + (stored_at_[r] + step * io_.own.layout.frame + s * strip_columns), count(s, r),
                       Neuron::wide_outlets);
#pragma unroll
      for (int v = 0; v < state_count; ++v) {
        if ((Neuron::traced_states >> v & 1U) != 0)
          states_[v].of[s][r].store(neurons_.trace(v).at(step, dense_at(s, r)), count(s, r), wide);
      }
    }

    __device__ void store_bits(int step, int s, unsigned active) const {
      std::uint8_t* bits = io_.own.bits + (std::size_t{static_cast<unsigned>(step)} * io_.frame_bytes + s * quad_size);
#pragma unroll
      for (int r = 0; r < neuron_rows; ++r) {
        if ((existing_[s] >> 8 * r & 1U) != 0) __stcg(bits + bits_at_[r], static_cast<std::uint8_t>(active >> 8 * r));
      }
    }

    // A window's cells are the two rows of neighbouring quads.
    __device__ void pool(int step, int s, unsigned active, unsigned live) {
      unsigned any = (active | active >> 8U) & 0xFFU;
#pragma unroll
      for (int quads = 1; quads < Neuron::pool_cells / 2; quads *= 2)
        any |= __shfl_xor_sync(whole_warp, any, quads * quad_size);
      const bool writes = (pooled_mask_ & existing_[s]) != 0;
      tally_.other += __popc(any & live & pooled_mask_);
      const std::size_t byte =
          std::size_t{static_cast<unsigned>(step)} * io_.pooled_frame_bytes + s * strip_columns / 8;
      if (Neuron::pooled_bits && writes) __stcg(pooled_bits_ + byte, static_cast<std::uint8_t>(any));
      if (Neuron::pooled_values && writes)
        spikes_in(any).store(io_.pooled.values + (pooled_at_ + step * io_.pooled.layout.frame + s * strip_columns),
                             count(s, 0), Neuron::wide_outlets);
    }

    const EpilogueOperands& io_;
    const NeuronOperands<Neuron>& neurons_;
    Tally& tally_;
    int feature_;
    Items<Sums<Strips>, state_count> states_;
    Items<Sums<Strips>, held_count> held_;
    unsigned existing_[Strips];  ///< a bit for each neuron, a byte for each row
    int live_batches_;           ///< each lane has that of one step
    unsigned flushes_;           ///< a bit for each step
    int samples_[2];
    Index dense_at_[2];
    Index stored_at_[2];
    Index in_layer_[2];
    unsigned bits_at_[2];  ///< in eights of elements
    unsigned added_at_[2];
    std::uint32_t added_[Strips][2]{};
    Index pooled_at_;
    std::uint8_t* pooled_bits_;
    unsigned pooled_mask_;  ///< empty but in the lanes that write a window's result
    struct {
      Index channel_at[2];
      Index stored_at[2];
      unsigned existing[Strips];
    } relay_;
  };
};

}  // namespace gsyn::cuda
