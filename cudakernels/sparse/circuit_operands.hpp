#pragma once

// What the host hands to a circuit's kernel.

#include <vector_types.h>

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
  alignas(128) unsigned arrivals;
  alignas(128) unsigned listed[2];  ///< by the parity of the round
  unsigned departures;
};

struct CircuitOperands {
  CircuitMemory memory;
  const Clock* clock;
  std::uint32_t* wire;
  uint2* list;  ///< a flag, and the batch element with the step
  CircuitCounters* counters;
  int members;
  int first_source;
  int first_step;
  int end_step;
  int round_steps;
  /// The warps that share a row. With 0 each sends its own spikes, and with −1 it does one round and sends nothing.
  int pieces;
};

}  // namespace gsyn::cuda
