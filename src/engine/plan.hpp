#pragma once

// A model lowered to ops on buffers. It is plain data and names no device, so passes over the whole graph can rewrite
// it.

#include <map>
#include <optional>
#include <vector>

#include "model/model.hpp"
#include "ops/kernel.hpp"
#include "ops/movement.hpp"

namespace gsyn {

using BufferId = std::size_t;

/// Device memory, zero at the start unless it holds weights.
struct Buffer {
  Index bytes = 0;
  const Part* owner = nullptr;  ///< null for the engine's own few bytes
  const Weights* weights = nullptr;
};

struct Operand {
  std::optional<BufferId> buffer;  ///< empty for an absent operand
  Layout layout;

  Operand with(const Layout& other) const { return {buffer, other}; }
};

/// The steps, counted from 0, whose remainder by `period` is `phase`.
struct Cadence {
  Index period = 1;
  Index phase = 0;

  static Cadence first_of(Index period) { return {period, 0}; }
  static Cadence last_of(Index period) { return {period, period - 1}; }

  bool due(Index step) const { return step % period == phase; }
  /// How many of the steps before `step` are due.
  Index count_before(Index step) const { return (step + period - 1 - phase) / period; }
  bool operator==(const Cadence&) const = default;
};

struct Task {
  AnyOp op;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  Blend blend = Blend::overwrite();
  std::optional<std::size_t> delivers{};  ///< the connection, for the one task of it that has a choice of route
  Cadence when{};
};

/// A ring through which frames pass between the host and the device. It holds two chunks of steps, so that the host
/// can work on one while the device runs the other.
struct Queue {
  std::size_t part = 0;  ///< the input layer or the probe
  Operand first_slot;
  Index slots = 1;
  Cadence when;

  Ring ring() const { return {slots, when.period}; }
  Index frame_values() const { return first_slot.layout.extent.count(); }
  Index bytes() const { return float_bytes(slots * frame_values()); }
};

/// It points into the model, which must outlive it.
struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Task> setup;
  std::vector<Task> step;
  std::vector<Queue> feeds;
  std::vector<Queue> taps;
  std::vector<Halo> halos;  ///< of each layer
  Index longest_chunk = 1;  ///< the most steps that may run between two visits to the queues

  Tick tick;
  BufferId clock = 0;
  BufferId schedules = 0;
  BufferId monitors = 0;  ///< one for each layer
};

Plan make_plan(const Model& model);

/// The device memory of each layer, connection and probe that has a buffer.
std::map<const Part*, double> bytes_by_owner(const Plan& plan);

}  // namespace gsyn
