#pragma once

// How kernels find the synapses of a sparse connection whose neuron on one side is active. Code that is compiled at run
// time takes this file too.

#include <cstdint>

#include "core/layout.hpp"
#include "core/stretches.hpp"

namespace gsyn {

/// A ring of a layer's recent activity, with a flag for each value that is not 0. It starts as zeros.
struct ActivityHistory {
  static constexpr Index word_bits = 32;
  /// The bits of the largest size among a frame's values, and among the weights that its step has used.
  enum Peak : int { of_values, of_weights, peak_count };

  Index slots = 0;
  Index batch = 0;
  Index neurons = 0;
  float* memory = nullptr;
  Index latest = 0;  ///< the slot of age 0

  /// No age up to `longest` is in the slot that is written next.
  static ActivityHistory of(const Dims& extent, Index longest) { return {longest + 2, extent.n, extent.per_sample()}; }
  GSYN_HOST_DEVICE ActivityHistory at(const float* in, Index step) const {
    return {slots, batch, neurons, const_cast<float*>(in), floor_mod(step, slots)};
  }

  GSYN_HOST_DEVICE Index words() const { return ceil_div(neurons, word_bits); }
  GSYN_HOST_DEVICE Index frame_values() const { return neurons + words() + peak_count; }
  /// Among the slots of all elements. Traces lie in the same order.
  GSYN_HOST_DEVICE Index frame(Index age, Index element) const {
    return (latest - age + (age > latest ? slots : 0)) * batch + element;
  }
  GSYN_HOST_DEVICE float* values(Index age, Index element) const {
    return memory + frame(age, element) * frame_values();
  }
  GSYN_HOST_DEVICE std::uint32_t* flags(Index age, Index element) const {
    return reinterpret_cast<std::uint32_t*>(values(age, element) + neurons);
  }
  GSYN_HOST_DEVICE std::uint32_t* peaks(Index age, Index element) const { return flags(age, element) + words(); }
};

/// A row of synapses for each neuron of one side, sorted by delay and then by partner, in one block of memory.
struct SynapseTable {
  struct Link {
    std::int32_t partner;
    std::uint32_t place;  ///< among the weights
  };

  Index delay_count = 1;
  Index rows = 0;
  Index synapses = 0;
  Index stretch_count = 0;  ///< above 0 on a tile
  const std::uint32_t* words = nullptr;

  GSYN_HOST_DEVICE SynapseTable at(const void* memory) const {
    return {delay_count, rows, synapses, stretch_count, static_cast<const std::uint32_t*>(memory)};
  }
  Index bytes() const {
    return 4 * (head_words() + 2 * synapses + 4 * stretch_count) + (delay_count > 1 ? 2 * synapses : 0);
  }

  /// The most synapses that any partner has.
  GSYN_HOST_DEVICE const std::uint32_t& fan_in() const { return words[0]; }
  /// The distinct ones, rising.
  GSYN_HOST_DEVICE const std::uint32_t* delays() const { return words + 1; }
  GSYN_HOST_DEVICE const std::uint32_t* starts() const { return delays() + delay_count; }
  GSYN_HOST_DEVICE const Link* links() const { return reinterpret_cast<const Link*>(words + head_words()); }
  GSYN_HOST_DEVICE const Stretch* stretches() const { return reinterpret_cast<const Stretch*>(links() + synapses); }
  /// Absent where there is only one.
  GSYN_HOST_DEVICE const std::uint16_t* link_delays() const {
    return reinterpret_cast<const std::uint16_t*>(stretches() + stretch_count);
  }

  /// Among the whole connection's synapses. It keys their random draws.
  GSYN_HOST_DEVICE Index number_of(Index place) const {
    return stretch_count == 0 ? place : number_at(stretches(), stretch_count, place);
  }
  GSYN_HOST_DEVICE Index delay_of(Index link) const { return delay_count > 1 ? link_delays()[link] : delays()[0]; }
  GSYN_HOST_DEVICE Range row(Index neuron) const { return {starts()[neuron], starts()[neuron + 1]}; }
  GSYN_HOST_DEVICE Range with_delay(Index neuron, Index delay) const {
    const Range all = row(neuron);
    if (delay_count == 1) return all;
    const Index first = first_as_late(all, delay);
    return {first,
            first < all.end && link_delays()[first] == delay ? first_as_late({first, all.end}, delay + 1) : first};
  }

 private:
  GSYN_HOST_DEVICE Index head_words() const { return round_up(1 + delay_count + rows + 1, 2); }
  GSYN_HOST_DEVICE Index first_as_late(Range among, Index delay) const {
    // The halves do not depend on the outcome, so it needs no branch.
    const std::uint16_t* own = link_delays();
    Index first = among.begin;
    for (Index left = among.size(); left > 0; left /= 2) first += own[first + left / 2] < delay ? left - left / 2 : 0;
    return first;
  }
};

/// The synapses that activity reaches in one step.
struct ActiveSynapses {
  SynapseTable table;
  ActivityHistory history;
  bool is_delayed = true;  ///< whether each waits for its own delay
  /// Whether the batch counts as one element, which is active wherever any is.
  bool unites_batch = false;

  GSYN_HOST_DEVICE Index elements() const { return unites_batch ? 1 : history.batch; }
  GSYN_HOST_DEVICE Index ages() const { return is_delayed ? table.delay_count : 1; }
  GSYN_HOST_DEVICE Index age(Index rank) const { return is_delayed ? table.delays()[rank] : 0; }
  GSYN_HOST_DEVICE std::uint32_t flags(Index age, Index element, Index word) const {
    std::uint32_t any = 0;
    for (Index e = element; e < (unites_batch ? history.batch : element + 1); ++e) any |= history.flags(age, e)[word];
    return any;
  }
  GSYN_HOST_DEVICE Range links(Index age, Index neuron) const {
    return is_delayed ? table.with_delay(neuron, age) : table.row(neuron);
  }
};

}  // namespace gsyn
