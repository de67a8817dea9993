#pragma once

// What a circuit keeps on its device. Code that is compiled at run time takes this file too.

#include <cstdint>

#include "core/index.hpp"

namespace gsyn {

/// Steps count from the one that `from` was given.
struct CircuitMemory {
  static constexpr int word_bits = 32;

  /// A synapse, in the row of its pre neuron.
  struct alignas(8) Link {
    std::uint32_t offset;  ///< in the ring, from the slot of the spike's own step
    float weight;          ///< a whole number of its sum's unit
  };

  /// Where the links of one spike add.
  struct Reach {
    std::int64_t* ring;
    std::uint32_t now;
    std::uint32_t length;
    std::uint32_t least;  ///< offset; those before it have arrived already
    std::uint32_t span;   ///< of the offsets that arrive before the next restart

    GSYN_HOST_DEVICE bool holds(std::uint32_t offset) const { return offset - least < span; }
    GSYN_HOST_DEVICE std::int64_t& operator[](std::uint32_t offset) const {
      const std::uint32_t place = now + offset;
      return ring[place - length < place ? place - length : place];
    }
  };

  // The ring has future input as [batch, slots, cells], in fixed point, so that the order of additions changes no bit.
  int slots = 1;
  std::uint32_t cells = 0;
  // The history has a flag for each spike, as [history_slots, batch, words].
  int history_slots = 1;
  Index batch = 1;
  Index words = 0;
  Index restart_period = 0;  ///< or 0

  std::int64_t* ring = nullptr;
  std::uint32_t* history = nullptr;
  const Index* starts = nullptr;  ///< of the row of each flag, for one part after another
  const float* units = nullptr;   ///< of each sum
  const Link* links = nullptr;

  int first_slot = 0;
  int first_history_slot = 0;
  Index first_sample_step = 0;

  GSYN_HOST_DEVICE CircuitMemory from(Index step) const {
    CircuitMemory moved = *this;
    moved.first_slot = static_cast<int>(step % slots);
    moved.first_history_slot = static_cast<int>(step % history_slots);
    moved.first_sample_step = restart_period > 0 ? step % restart_period : 0;
    return moved;
  }

  GSYN_HOST_DEVICE std::int64_t* sums(int step, Index element) const {
    return ring + (element * slots + around(first_slot + step, slots)) * cells;
  }
  GSYN_HOST_DEVICE std::uint32_t* spikes(int step, Index element) const {
    return history + (around(first_history_slot + step, history_slots) * batch + element) * words;
  }

  /// A spike before step 0 reaches only the steps from 0 on.
  GSYN_HOST_DEVICE Reach reach(int step, Index element) const {
    const Index least = step < 0 ? -step : 0;
    Index end = slots;
    if (restart_period > 0) end = restart_period - floor_mod(first_sample_step + step, restart_period);
    end = end < slots ? end : slots;
    return {ring + element * slots * cells, around(first_slot + step, slots) * cells, slots * cells,
            static_cast<std::uint32_t>(least * cells),
            static_cast<std::uint32_t>(end > least ? (end - least) * cells : 0)};
  }

 private:
  GSYN_HOST_DEVICE static std::uint32_t around(int slot, int count) {
    return slot % count + (slot % count < 0 ? count : 0);
  }
};

}  // namespace gsyn
