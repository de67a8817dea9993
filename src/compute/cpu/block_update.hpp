#pragma once

#include <functional>
#include <span>

#include "compute/cpu/event_sums.hpp"
#include "compute/cpu/neurons/neuron_code.hpp"
#include "compute/ops/fused_update.hpp"

namespace gsyn::cpu {

/// A delivery's result, one tile at a time, for up to EventSums::rows_at_once cells and steps.
struct Drive {
  /// Takes cells with their group in `f`, some steps and the first column. It writes `widest_tile` floats for each cell
  /// of one step after another.
  using Sum = std::function<void(std::span<const Dims>, Range, Index, float*)>;

  Index groups = 1;
  Index tile_columns = widest_tile;
  Index cost = 1;
  bool has_weights = false;
  Sum sum{};  ///< empty without a delivery
  const float* bias = nullptr;
};

/// A few neurons at a time go through the whole block while their state is in the nearest cache.
void update_block(const NeuronCode& code, const FusedUpdate& op, const Binding& io, const Drive& drive = {});

}  // namespace gsyn::cpu
