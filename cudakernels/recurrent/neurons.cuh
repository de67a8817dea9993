#pragma once

// The neurons that one thread keeps through the steps of a launch. Its Neuron also names the `summed_channel`.

#include "cudakernels/neurons/update.cuh"
#include "cudakernels/recurrent/mailbox.cuh"
#include "cudakernels/recurrent/weights.hpp"

namespace gsyn::cuda::recurrent {

inline constexpr int most_restart_periods = 4;

struct Operands {
  Mailbox mailbox;
  Weights weights;
  const float* bias;
  const Clock* clock;
  Monitor* monitor;
  MethodTally* tally;
  Index restart_periods[most_restart_periods]{};  ///< of the delivery; 0 for none
  std::uint32_t restarts;                         ///< of the states
  float gain;
  int batch;
  int neurons;
  int line;            ///< the neurons of one line of cells
  int first_step = 0;  ///< of the launch, within the block
  int end_step = 0;
};

template <class Neuron>
struct Launch {
  Operands io;
  NeuronOperands<Neuron> neurons;
};

/// A warp has neighbouring words of the mailbox, two in each round.
template <class Neuron, Tiling Cut>
class OwnNeurons {
 public:
  __device__ OwnNeurons(const Launch<Neuron>& launch, int group, int warp) : io_(launch.io), operands_(launch.neurons) {
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
      const int word = in_team(warp, round) / tile_neurons;
      const int row = group * Cut.rows() + word % Cut.rows();
      const int neuron = static_cast<int>(blockIdx.x) * Cut.tiles * tile_neurons + in_block(warp, round);
      const bool exists = in_team(warp, round) < Cut.neurons() && row < io_.batch && neuron < io_.neurons;
      // One that does not exist reads the first neuron's values, and writes nothing.
      Own& own = own_[round];
      existing_ |= exists ? 1U << round : 0;
      own.row = exists ? row : 0;
      own.neuron = exists ? neuron : 0;
      own.place = own.row * io_.neurons + own.neuron;
#pragma unroll
      for (int s = 0; s < Neuron::state_count; ++s) own.states[s].lane[0] = exists ? operands_.state(s)[own.place] : 0;
      load_arrays<Neuron, 1>(operands_, own.row, own.neuron, own.neuron % io_.line, own.arrays);
    }
    load_channels(io_.first_step);
  }

  __device__ static int in_team(int warp, int round) { return (warp * rounds + round) * warp_size + lane_index(); }
  /// Among the thread block's neurons.
  __device__ static int in_block(int warp, int round) {
    return in_team(warp, round) / (tile_neurons * Cut.rows()) % Cut.tiles * tile_neurons + lane_index() % tile_neurons;
  }

  /// Restarts or flushes the states where that is due, and asks for the next step's channels.
  __device__ void start(int step, bool flushes) {
    const bool restarts = (io_.restarts >> step & 1U) != 0;
#pragma unroll
    for (Own& own : own_) {
#pragma unroll
      for (int c = 0; c < Neuron::channel_count; ++c) own.channels[c] = own.next_channels[c];
    }
    load_channels(min(step + 1, io_.end_step - 1));
    if (!restarts && !flushes) return;
#pragma unroll
    for (Own& own : own_) {
#pragma unroll
      for (int s = 0; s < Neuron::state_count; ++s)
        own.states[s].lane[0] = restarts ? operands_.start(s) : maths::flushed(own.states[s].lane[0]);
    }
  }

  /// Returns whether the neuron of this round spikes.
  __device__ bool update(int round, const Clock& clock, float delivered) {
    Own& own = own_[round];
    float& summed = own.channels[Neuron::summed_channel];
    summed = is_stored(Neuron::summed_channel) ? summed + delivered : delivered;
    const maths::Site site = operands_.sites.at(clock, own.row, own.neuron);
    own.activity = step_lane(operands_, 0, own.channels, own.states, own.arrays, site, own.holds);
    return own.activity != 0 && exists(round);
  }

  /// The work of a step that no other thread block waits for. Returns the active neurons.
  __device__ unsigned end(int step, const Clock& clock) {
    unsigned active = 0;
    bool is_finite = true;
    bool holds = true;
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
      const Own& own = own_[round];
      float witness = with_channels<Neuron>(Neuron::spikes ? 0 : own.activity * 0, own.channels);
#pragma unroll
      for (int s = 0; s < Neuron::state_count; ++s) {
        witness = fmaf(own.states[s].lane[0], 0, witness);
        if ((Neuron::traced_states >> s & 1U) != 0 && exists(round))
          own.states[s].store(operands_.trace(s).at(step, own.place));
      }
      is_finite &= !exists(round) || !isnan(witness);
      holds &= !exists(round) || own.holds;
      active += exists(round) && own.activity != 0 && own.row < static_cast<int>(clock.live_batch);
    }
    if (!is_finite) note_first(io_.monitor->first_nan_step, clock.step);
    if (!holds) note_first(io_.monitor->first_breach_step, clock.step);
    return active;
  }

  __device__ void store_states() const {
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
#pragma unroll
      for (int s = 0; s < Neuron::state_count; ++s) {
        if (exists(round)) own_[round].states[s].store(operands_.state(s) + own_[round].place);
      }
    }
  }

 private:
  static constexpr int rounds = Cut.rounds();

  struct Own {
    int row;
    int neuron;
    int place;  ///< in the channels, states and traces
    Items<Lanes<1>, Neuron::state_count> states;
    Items<Lanes<1>, Neuron::array_count> arrays;
    float channels[Neuron::channel_count];
    float next_channels[Neuron::channel_count];
    float activity;
    bool holds;
  };

  __device__ static constexpr bool is_stored(int c) { return (Neuron::stored_channels >> c & 1U) != 0; }
  __device__ bool exists(int round) const { return (existing_ >> round & 1U) != 0; }

  __device__ void load_channels(int step) {
#pragma unroll
    for (Own& own : own_) {
#pragma unroll
      for (int c = 0; c < Neuron::channel_count; ++c)
        own.next_channels[c] = is_stored(c) ? __ldcg(operands_.channel(c).at(step, own.place)) : 0;
    }
  }

  const Operands& io_;
  const NeuronOperands<Neuron>& operands_;
  Own own_[rounds];
  unsigned existing_ = 0;  ///< a bit for each round
};

}  // namespace gsyn::cuda::recurrent
