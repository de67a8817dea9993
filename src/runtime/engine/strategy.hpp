#pragma once

// The first part of planning: rules over the graph that decide what runs together, and what is stored.

#include <optional>
#include <vector>

#include "compute/ops/coding_step.hpp"
#include "core/stores.hpp"
#include "runtime/engine/router.hpp"

namespace gsyn {

/// A sparse code with its error, which one CodingStep updates in the code's phase.
struct CodingLoop {
  std::size_t error = 0;
  std::optional<std::size_t> reconstruction;  ///< a layer between the code and the error
  std::vector<std::size_t> connections;       ///< round the loop, from the code back to it
  CodingStep op;
  /// Whether the reconstruction updates after the code. It is then no part of the step, and updates only when needed.
  bool trails = false;
};

struct LayerStrategy {
  std::vector<std::size_t> incoming;  ///< connections, in the order in which they are summed
  std::vector<std::size_t> outgoing;  ///< both without those that deliver nothing
  std::vector<std::size_t> learners;  ///< the connections to it that learn
  std::vector<std::size_t> taps;
  Halo halo;
  std::size_t stage = 0;
  bool binary = false;
  Schedule updates;
  bool glanced_at = false;  ///< whether another layer reads its activity with no connection
  /// Whether a step may need its activity of the step before, apart from connections. No planner's option changes that.
  bool lasts = false;
  Restarts clears;     ///< when its store is cleared, for what reads the step before in place
  Index held_for = 0;  ///< if above 0, its activity changes only every so many steps

  bool advances = false;             ///< whether it is updated by a FusedUpdate
  std::optional<std::size_t> fused;  ///< the connection that its FusedUpdate delivers
  std::optional<std::size_t> pools;  ///< the pooling that its FusedUpdate does
  std::optional<std::size_t>
      host;  ///< the layer whose FusedUpdate pools into this one, which so has no work of its own
  std::optional<CodingLoop> loop;
  std::optional<std::size_t> loop_of;  ///< the code whose loop it is in, if that is another layer

  /// Whatever is not a connection reads its activity only after multiples of this many steps; 0 for never.
  Index read_period = 0;
  bool keeps_values = true;
  bool keeps_bits = false;
  std::vector<bool> traced;  ///< the states that probes need in the middle of a block

  /// The steps on which a trailing reconstruction updates follow the clock, so its counts would mean nothing.
  bool is_counted() const { return !updates.on_save; }
};

struct ConnectionStrategy {
  Index held_for = 0;                      ///< if above 0, it delivers only every so many steps
  std::optional<Index> recall;             ///< the age of the frame that it needs from its pre layer's history
  std::optional<Index> learning_recall{};  ///< likewise for a rule with an age of its own
  Storage storage = Storage::real;
  bool in_loop = false;  ///< whether a CodingStep delivers it
};

/// One watch of a probe.
struct TapStrategy {
  std::size_t probe = 0;
  const Watch* watch = nullptr;
  Schedule when;
};

/// Layers that finish a block of steps before the next stage starts on it.
struct StageStrategy {
  std::vector<std::size_t> layers;
  bool blocked = false;  ///< each task does the whole block in turn; otherwise each step does every task
};

struct Strategy {
  std::vector<LayerStrategy> layers;
  std::vector<ConnectionStrategy> connections;
  std::vector<TapStrategy> taps;
  std::vector<StageStrategy> stages;
  Index block_steps = 1;    ///< the most that a blocked stage does at once; 1 where there is none
  std::vector<Index> cuts;  ///< a block ends before every multiple of these

  bool is_blocked(std::size_t layer) const { return stages[layers[layer].stage].blocked; }
  bool is_watched(std::size_t layer, Variable::Kind kind, std::optional<std::size_t> index = {}) const {
    return std::ranges::any_of(layers[layer].taps, [&](std::size_t tap) {
      const Variable& variable = taps[tap].watch->variable;
      return variable.kind == kind && variable.index == index.value_or(variable.index);
    });
  }
  DataStore store_of(const Model& model, std::size_t layer) const {
    return {model.extent_of(layer), layers[layer].halo};
  }
  /// The steps of a block that the layer's arrays hold at once.
  Index frames(std::size_t layer) const { return is_blocked(layer) ? block_steps : 1; }
};

/// Blocks have at most `longest_block`.
Strategy choose_strategy(const Model& model, const Router& router, Index longest_block);

/// The FusedUpdate of a layer, with these connections as its delivery and its pooling.
FusedUpdate advance_of(const Model& model, std::size_t layer, std::optional<std::size_t> fused,
                       std::optional<std::size_t> pools);

}  // namespace gsyn
