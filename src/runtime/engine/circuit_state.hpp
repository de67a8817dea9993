#pragma once

#include "runtime/engine/arena.hpp"

namespace gsyn {

/// The past spikes of one member of a circuit, as [ages, batch, neurons of the whole layer] with the latest first.
struct PastSpikes {
  const CircuitGroup* group;
  std::size_t member;
  Index neurons;
  Index step;                    ///< the steps done
  Range ages;                    ///< 0 is the last step
  float value = 1;               ///< of a spike
  bool ends_at_restart = false;  ///< whether those before the last restart read as 0

  /// Of a scan in a circuit, and of what a delivery in one has read.
  static PastSpikes of_scan(const Graph& graph, ScanId scan, Index step, Index ages);
  static PastSpikes of_delivery(const Graph& graph, const Deliver& deliver, Index step, Index ages);

  std::vector<float> read(const Arena& arena) const;
  /// It adds to the spikes that are there, since several arrays of a checkpoint may hold the same steps.
  void write(const Arena& arena, std::span<const float> past) const;
};

}  // namespace gsyn
