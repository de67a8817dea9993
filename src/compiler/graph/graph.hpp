#pragma once

// A model as streams and the nodes between them. It points into the model, which must outlive it.

#include <algorithm>

#include "compiler/graph/nodes.hpp"

namespace gsyn {

/// Scans that finish a window of steps before the next stage starts on it.
struct Stage {
  std::vector<ScanId> scans;
  /// Each task does a block of steps in turn, and the scans are in the order of their edges. Otherwise each step does
  /// every task, phase by phase.
  bool is_blocked = false;
  Index block_steps = 1;
  std::set<Index> cuts{};            ///< a block ends before every multiple of these
  std::vector<DeliverId> hoisted{};  ///< to scans of the next stage
  Range tasks{};

  /// Where the block that starts at `step` ends, if the window goes on.
  Index block_end(Index step) const {
    Index end = step + block_steps;
    for (const Index cut : cuts) end = std::min(end, round_up(step + 1, cut));
    return end;
  }
};

/// The stretches of steps that all stages take in turn.
struct Windows {
  /// A kernel's restarts have a bit for each step of its block.
  static constexpr Index longest_block = 32;
  /// A circuit's steps are so quick that its launches and those of its probes need more of them.
  static constexpr Index longest = 256;

  Index steps = 1;         ///< 1 where no stage is blocked
  std::set<Index> cuts{};  ///< a window ends before every multiple of these

  /// Those that one graph of launches holds. Without blocks, a few steps still share the cost of launching it.
  Index launched_steps() const { return steps > 1 ? steps : 8; }
  /// Of the window that a step lies in.
  Index start(Index step) const;
  Index end(Index step) const;
  /// The end of about `length` steps. It splits no window, since `auto` decides block by block.
  Index chunk_end(Index step, Index length) const;
  /// Whether no window holds steps of two periods.
  bool follow(Index period) const {
    return std::ranges::any_of(cuts, [period](Index cut) { return period % cut == 0; });
  }
};

/// What lasts from step to step, by the model's own parts, for checkpoints and hosts. No pass reads these.
struct LayerArrays {
  std::vector<Operand> states;
  std::vector<Operand> parameters;  ///< for each that differs within the layer
  Operand last_energies;            ///< of an adaptive step
  Operand fed;                      ///< what the host has fed it
  Operand latest;                   ///< its activity after each call of the host's, if that may read it
  std::vector<Operand> trained;     ///< the parameters that a training changes
  std::vector<Operand> deriving;    ///< the coefficients of the step that takes those to the layer's own
  // Under a training's host, with a frame for each step that differs.
  Operand sequence;  ///< of an input or an output
  Operand input_gradient;
  Operand output_gradient;
  Operand mask;
};

struct ConnectionArrays {
  Operand weights;
  std::vector<Operand> parameters;
  Operand bias;
  Operand history;                ///< of listed synapses
  std::array<Operand, 2> tables;  ///< likewise, by pre and by post neuron, where something needs them
  std::vector<Operand> states;
  Operand trace;                  ///< kept for the connection's adjoint
  Operand whole_weights;          ///< for normalisers that need other ranks' slices
  std::vector<Operand> learning;  ///< by Learning::Operand
  Dims read{};                    ///< the extent of its pre layer with its reach
  std::optional<DeliverId> deliver;
};

/// Why a layer is not computed in the fastest way, and what would change that.
struct Remark {
  ScanId scan = 0;
  std::string text;
};

struct Graph {
  std::vector<Stream> streams;
  std::vector<Edge> edges;
  std::vector<Scan> scans;
  std::vector<Deliver> delivers;
  std::vector<Input> inputs;
  std::vector<Assign> assigns;
  std::vector<Record> records;
  std::vector<Tie> ties;
  Buffers buffers;
  Tasks setup;
  std::vector<Queue> feeds;
  std::vector<Queue> taps;
  std::vector<LayerArrays> layers;
  std::vector<ConnectionArrays> connections;

  const Training* training =
      nullptr;  ///< with one, the graph is unrolled: a window is a batch, and tasks name their steps
  std::vector<Trained> trained;
  Operand gradients;              ///< all of theirs, in a row
  Index first_backward_task = 0;  ///< under a host

  RankCoords coords;
  Index steps = 0;             ///< of the run, or of the longest that it may be extended to
  Index checkpoint_steps = 0;  ///< between checkpoints; 0 for none
  bool has_initial_step = false;
  bool host_writes_states = false;
  Tick tick;
  BufferId started = 0;
  BufferId clocks = 0;  ///< as the Tick sets them
  BufferId schedules = 0;
  BufferId monitors = 0;  ///< one for each layer
  BufferId tallies = 0;   ///< one for each connection

  // The passes fill in the rest.
  std::vector<CircuitGroup> circuits;
  Windows windows;
  std::vector<Stage> stages;
  std::vector<Store> stores;
  std::vector<Remark> remarks;
  Tasks tasks;              ///< the Tick, each stage's, and then the initial ones
  Range initial_tasks;      ///< they run once, before the first step
  Index longest_chunk = 1;  ///< the most steps that may run between two visits to the queues
  Index arena_bytes = 0;

  /// The scan whose kernel writes this stream.
  ScanId writer_of(ScanId stream) const { return scans[stream].fused_into.value_or(stream); }
  /// The scan whose neurons a scan's kernel updates, given the pooling that it does.
  ScanId neurons_of(ScanId scan, std::optional<DeliverId> pooling) const {
    return pooling && scans[scan].relays ? delivers[*pooling].scan : scan;
  }
  std::size_t stage_of(const Edge& edge) const {
    return edge.record ? records[*edge.record].stage : edge.hoisted_to.value_or(scans[edge.reader].stage);
  }
  bool in_circuit(const Deliver& deliver) const { return deliver.is_fused && scans[deliver.scan].circuit; }
  bool is_hoisted(const Deliver& deliver) const { return edges[deliver.edge].hoisted_to.has_value(); }
  Index block_steps(const Deliver& deliver) const {
    return deliver.period > 1 ? 1 : stages[stage_of(edges[deliver.edge])].block_steps;
  }
  bool is_blocked(ScanId scan) const { return stages[scans[scan].stage].is_blocked; }
  Index block_steps(ScanId scan) const { return stages[scans[scan].stage].block_steps; }
  /// Of the values that an edge sees, the border included.
  ValueType type_of(const Edge& edge) const;
  /// The operand as it lies in memory. The buffers must have been placed.
  Operand locate(const Operand& operand) const;
  Operand values_of(const TrainedArray& array) const;
  void remark(ScanId scan, std::string text) { remarks.push_back({scan, std::move(text)}); }
};

/// What the nodes other than the scans and their deliveries do with each scan, and with its stream.
struct ScanUses {
  std::vector<EdgeId> edges;        ///< that read its stream
  std::vector<DeliverId> outgoing;  ///< likewise
  std::vector<bool> channels;       ///< whether another node reads or writes each in memory
  std::vector<bool> written_channels;
  bool values_named = false;         ///< whether a task names its data store
  bool has_assigns = false;          ///< just before or after its update
  bool changes_activity = false;     ///< after its update
  std::optional<std::size_t> input;  ///< the node

  bool names_a_channel() const { return std::ranges::count(channels, true) > 0; }
  static std::vector<ScanUses> of(const Graph& graph);
};

}  // namespace gsyn
