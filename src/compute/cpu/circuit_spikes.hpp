#pragma once

#include <bit>
#include <utility>

#include "compute/ops/circuit.hpp"

namespace gsyn::cpu {

/// Adds one part of the row of each spike that the history has in these words.
inline void send_spikes(const Circuit& circuit, const CircuitMemory& memory, Range words, int step, Index element,
                        Index part) {
  const std::uint32_t* flags = memory.spikes(step, element);
  const Index* starts = memory.starts + part * circuit.rows();
  const CircuitMemory::Reach reach = memory.reach(step, element);
  const auto send = [&, links = memory.links](Range row) {
    if (reach.span == reach.length) {
      for (Index i = row.begin; i < row.end; ++i) reach[links[i].offset] += static_cast<std::int64_t>(links[i].weight);
      return;
    }
    for (Index i = row.begin; i < row.end; ++i) {
      if (reach.holds(links[i].offset)) reach[links[i].offset] += static_cast<std::int64_t>(links[i].weight);
    }
  };
  // A row is sent once the start of the next is on its way from memory.
  Range waiting;
  for (Index word = words.begin; word < words.end; ++word) {
    for (std::uint32_t left = flags[word]; left != 0; left &= left - 1) {
      const Index* start = starts + word * CircuitMemory::word_bits + std::countr_zero(left);
      constexpr Index line_links = 8;
      for (Index i = start[0]; i < std::min(start[1], start[0] + 16 * line_links); i += line_links)
        __builtin_prefetch(memory.links + i);
      send(std::exchange(waiting, {start[0], start[1]}));
    }
  }
  send(waiting);
}

}  // namespace gsyn::cpu
