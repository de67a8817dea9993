#pragma once

// What the host hands to a circuit's kernel.

#include "compute/ops/circuit_memory.hpp"
#include "compute/ops/clock.hpp"
#include "compute/ops/monitor.hpp"
#include "core/layout.hpp"

namespace gsyn::cuda {

/// The loads of links that a lane has on their way at once.
inline constexpr int links_at_once = 4;
inline constexpr int longest_circuit_block = 256;

/// Its NeuronOperands follow.
struct MemberOperands {
  View<float> activity;  ///< it may be absent, and is the input of a source
  Monitor* monitor;
  int form;  ///< -1 for a source
  bool ends_level;
  bool has_packed_samples;
  unsigned neurons;
  unsigned first_job;  ///< a job is one word, for each batch element
  unsigned jobs;
  unsigned first_word;
  unsigned first_cell;
  unsigned first_sum;
};

/// All are 0 between the launches.
struct CircuitCounters {
  unsigned long long listed_and_arrived;  ///< the spikes in its high half, and the thread blocks in the low
  alignas(128) unsigned departures;
};

/// The row of a spike.
struct alignas(16) ListedSpike {
  Index begin_and_step;
  Index end_and_element;
};

struct CircuitOperands {
  CircuitMemory memory;
  const Clock* clock;
  std::uint32_t* wire;
  ListedSpike* list;
  CircuitCounters* counters;
  int members;
  int first_source;
  int first_step;
  int end_step;
  bool sends;  ///< or else it does one round
  /// The warps that share the row of a listed spike. With 0, each warp sends its own spikes.
  int pieces;
};

}  // namespace gsyn::cuda
