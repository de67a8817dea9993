#pragma once

// A model lowered to ops on buffers. It is plain data.

#include <optional>
#include <vector>

#include "compute/ops/movement.hpp"
#include "runtime/engine/strategy.hpp"

namespace gsyn {

using BufferId = std::size_t;

/// Device memory, zero at the start unless it holds weights or a table.
struct Buffer {
  Index bytes = 0;
  const Part* owner = nullptr;  ///< null for the engine's own few bytes
  const Weights* weights = nullptr;
  std::vector<Index> table{};
};

struct Operand {
  std::optional<BufferId> buffer;  ///< empty for an absent operand
  Layout layout;

  Operand with(const Layout& other) const { return {buffer, other}; }
};

struct Task {
  AnyOp op;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  Blend blend = Blend::overwrite();
  std::optional<std::size_t> delivers{};  ///< the connection, for the tasks of it that have a choice of route
  Schedule when{};
  const Part* owner = nullptr;  ///< whose name it bears in timings; null for the engine's own
  /// Whether it ends a change of weights among its outputs, so that the kernels that read them must pack them again.
  bool changes_weights = false;
  bool is_rim = false;            ///< a further piece of a delivery, which neither counts nor names the route
  std::size_t draw_schedule = 0;  ///< the one whose clock it is given
};

/// A stretch of the plan's tasks.
struct Stage {
  std::size_t begin = 0;
  std::size_t end = 0;
  bool blocked = false;
};

/// A ring through which frames pass between the host and the device. It holds two chunks of steps, so that the host
/// can work on one while the device runs the other.
struct Queue {
  std::size_t part = 0;  ///< the input layer or the probe
  Operand first_slot;
  Index slots = 1;
  Schedule when;
  bool of_spikes = false;  ///< whether a frame's values are the words that a SpikeReader writes

  Ring ring() const { return {slots, when.period}; }
  Index frame_values() const { return first_slot.layout.extent.count(); }
  Index bytes() const { return float_bytes(slots * frame_values()); }
};

struct Placement;

/// It points into the model, which must outlive it.
struct Plan {
  Strategy strategy;
  std::vector<Buffer> buffers;
  std::vector<Task> setup;
  std::vector<Task> tasks;
  std::vector<Stage> stages;
  Stage step_zero;  ///< the last of the stages; its tasks are due on no other step
  std::vector<Queue> feeds;
  std::vector<Queue> taps;  ///< as in the strategy
  std::shared_ptr<const Placement> placement;
  Index longest_block = 1;
  Index longest_chunk = 1;  ///< the most steps that may run between two visits to the queues

  Tick tick;
  BufferId started = 0;
  BufferId clocks = 0;  ///< as the Tick sets them
  BufferId schedules = 0;
  BufferId monitors = 0;  ///< one for each layer
  BufferId tallies = 0;   ///< one for each connection

  /// Where the time block starts that a step lies in.
  Index block_start(Index step) const;
  /// Where the block that starts at `step` ends.
  Index block_end(Index step) const;
  /// The end of about `length` steps. It splits no time block, since `auto` decides block by block.
  Index chunk_end(Index step, Index length) const;
};

Plan make_plan(const Model& model, Strategy strategy);

}  // namespace gsyn
