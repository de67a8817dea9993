#pragma once

// The streams, edges and nodes of a graph. In each, lowering sets the first group of members, and the passes the rest.

#include <set>
#include <string>

#include "compiler/graph/task.hpp"
#include "compute/ops/cell_transfer.hpp"
#include "compute/ops/coding_step.hpp"
#include "compute/ops/packed.hpp"

namespace gsyn {

/// A scan and its stream have the number of their layer.
using ScanId = std::size_t;
using EdgeId = std::size_t;
using DeliverId = std::size_t;
using StoreId = std::size_t;

/// The activity of a scan, over time.
struct Stream {
  const Part* owner = nullptr;
  Dims extent;
  Border border;
  LayerTiles tiles;
  Halo halo{};                  ///< that any edge reads
  ValueType type{};             ///< as far as its scan alone says, until the types are inferred
  Index period = 1;             ///< its values change only after so many steps; likewise
  Restarts restarts{};          ///< when its previous step counts as zero
  bool keeps_previous = false;  ///< whether its data store must last until its scan writes it again
  bool has_initial = false;     ///< whether it has values before the first step
  Index past_steps = 0;         ///< that a checkpoint holds

  Restarts clears{};         ///< when its data store is cleared, for the edges that read the previous step in place
  bool has_history = false;  ///< a ring of its past frames
  Index history_slots = 0;
  bool packs_history = false;
  Operand history{};
};

/// When, within a step, something happens. Deliveries and updates go phase by phase.
enum class Moment { start, before_deliveries, delivery, before_update, after_update, end };

/// One node's way to a stream.
struct Edge {
  ScanId stream = 0;
  ScanId reader = 0;  ///< the scan in whose step it is read, unless a Record has it
  const Part* owner = nullptr;
  Index lag = 0;
  Restarts restarts{};  ///< it reads zeros from before the latest of these
  Moment moment = Moment::delivery;
  Schedule when{};
  Partition cells{};          ///< that it reads on each tile; empty for the tile's own
  bool reads_border = false;  ///< on any tile
  std::optional<std::size_t> record{};
  std::optional<AnyOp> sets_border{};  ///< runs on a recalled frame with its halo, where that depends on the step

  bool in_circuit = false;                  ///< whether a circuit does without it
  std::optional<std::size_t> hoisted_to{};  ///< the stage that delivers it, ahead of its reader's
  Storage storage = Storage::real;
  std::optional<StoreId> store{};  ///< empty where it never leaves a kernel
};

struct Exchange;

/// The buffers that take cells to other ranks.
struct WireBuffers {
  Wire wire;
  std::shared_ptr<const Exchange> exchange;
  Operand buffer;
  Operand packed;
  Operand unpacked;
};

/// A data store: frames of a stream with their halo. The first ones are the streams' own, and the others are copies.
struct Store {
  enum class Origin { scan, unpacked, history };

  ScanId stream = 0;
  std::size_t stage = 0;
  Origin origin = Origin::scan;
  Index lag = 0;
  std::set<Index> restart_periods{};
  Schedule when{};  ///< on which a copy is made
  EdgeId edge = 0;  ///< the first that reads a copy
  bool keeps_values = false;
  bool keeps_packed = false;
  bool values_by_window = false;  ///< whether later stages read them in place
  bool packed_by_window = false;
  bool read_before_update = false;  ///< whether something reads the previous step in place
  bool read_after_update = false;   ///< whether the cells of other tiles are needed in the step that writes them

  Operand values{};  ///< each is an interior
  Operand packed{};
  std::optional<WireBuffers> wire{};  ///< where its halo has cells of other tiles
};

/// What one CodingStep does with a sparse code, in the code's phase.
struct CodingGroup {
  CodingStep op;
  /// From the errors or, in a loop, all the way round from the code back to it.
  std::vector<DeliverId> delivers;
  // Of a loop.
  ScanId error = 0;
  std::optional<ScanId> reconstruction{};  ///< a scan between the code and the error
  /// Whether the reconstruction updates after the code. It is then no part of the step, and updates only when needed.
  bool trails = false;
  std::vector<Schedule> further_reconstructions{};  ///< beyond the one schedule that its scan can have
};

struct Circuit;

/// Scans that one Circuit updates, with the deliveries that it does.
struct CircuitGroup {
  struct Member {
    ScanId stream = 0;
    std::optional<EdgeId> edge;  ///< of a source
    Index phase = 0;
  };

  std::vector<ScanId> scans;        ///< by phase
  std::vector<DeliverId> delivers;  ///< one for each of the circuit's projections
  std::vector<EdgeId> sources;
  Index round_steps = 1;  ///< at most
  Index restart_period = 0;

  std::vector<Member> members;  ///< as the circuit has them
  bool has_wire = false;
  std::shared_ptr<const Circuit> circuit;
  std::vector<Operand> operands;  ///< that all its ops have
};

/// Neurons that go through the steps, from channels to a stream.
struct Scan {
  /// What it does before the first step.
  struct Initial {
    Tasks tasks;
    bool receives = false;  ///< whether its edges without a lag deliver first
  };

  const Part* owner = nullptr;
  AnyOp update;
  Index phase = 0;
  Schedule when{};
  std::size_t draw_schedule = 0;
  bool relays = false;  ///< its activity is its first channel less its second
  bool fires = false;   ///< its activity is its own spikes
  bool is_sparse_code = false;
  Index sample_steps = 0;           ///< above 0 where its states start again with each sample
  std::vector<Operand> channels{};  ///< one is absent until something needs it in memory
  std::vector<Operand> parameters{};
  std::vector<Operand> states{};
  Tasks starts{};  ///< they write the states
  std::vector<bool> starts_at_zero{};
  std::optional<std::vector<float>> start_values{};  ///< where each state has one for all neurons
  Restarts restarts{};
  std::optional<Initial> initial{};
  std::vector<DeliverId> incoming{};  ///< in the order in which they are summed
  // For a training.
  const TrainedParameters* trained = nullptr;
  std::vector<bool> discrete_states{};
  std::uint64_t dropout_key = 0;

  std::size_t stage = 0;
  std::optional<DeliverId> product{};  ///< the delivery with weights that its FusedUpdate does
  std::optional<DeliverId> addend{};   ///< the copy of packed activity that it adds
  std::optional<DeliverId> pooling{};  ///< the pooling of its activity that it does
  std::optional<ScanId> fused_into{};  ///< the scan whose kernel does all its work
  bool counts_spikes = false;          ///< whether one `counting_op` does its deliveries and its update
  bool has_fused_update = false;
  std::optional<DeliverId> recurrence{};  ///< its product, where that reads spikes of the same block
  std::optional<CodingGroup> coding{};
  std::optional<std::size_t> circuit{};
  std::vector<Operand> held_drives{};  ///< for each channel; it is the channel itself where nothing else is added
  std::vector<bool> traces_state{};    ///< the states that records need in the middle of a block
  std::vector<Operand> traces{};
  Operand monitor{};

  /// The steps on which a trailing reconstruction updates follow the clock, so its counts would mean nothing.
  bool is_counted() const { return !when.on_save; }
};

/// Adds what an op makes of an edge to a channel.
struct Deliver {
  /// Of an op that pools or copies, over the whole layer.
  struct Pooling {
    Pool pool;
    Index divisor = 1;          ///< 0 where an average's differs between windows
    bool is_partition = false;  ///< whether on every tile the windows hold each of its own cells at most once, in order
    bool is_whole = true;       ///< whether such windows end within the layer
  };

  std::size_t connection = 0;
  const Part* owner = nullptr;
  EdgeId edge = 0;
  ScanId scan = 0;
  std::size_t channel = 0;
  std::string route;
  Task task;            ///< its op, on the edge and into the channel or the partial sums
  Tasks preparation{};  ///< before the first delivery of its phase
  Tasks before{};
  Tasks after{};  ///< those that write the channel with a beta of 0 take the delivery's own
  Operand weights{};
  Operand bias{};
  std::vector<BufferId> per_step{};  ///< they need a frame for each step of a block
  std::optional<Pooling> pooling{};
  std::optional<Cells> interior{};  ///< the outputs that need no cell of another tile, if they are most of them
  bool has_partial_sums = false;
  bool is_pure = true;                       ///< whether the same activity and weights always give the same result
  std::optional<Schedule> weights_change{};  ///< by their own rule
  bool follows_other_weights = false;
  Restarts restarts{};               ///< as those of its edge, but also where only its synapses have a lag
  std::optional<Adjoint> adjoint{};  ///< for a training

  Index period = 1;  ///< it delivers only once in so many steps
  bool is_fused = false;
  bool is_elided = false;  ///< whether the update takes the store that it would copy for its channel
  bool in_coding = false;  ///< whether a CodingStep delivers it

  double scale() const { return task.blend.alpha; }
};

/// Brings an input's frames to the first channel of its scan.
struct Input {
  ScanId scan = 0;
  std::optional<std::size_t> queue{};  ///< among the graph's feeds
  Operand spikes{};                    ///< the bits of a queue of spikes, as they are read from it
  Tasks tasks{};                       ///< for one that the host feeds
  float spike_height = 1;
};

/// Any other work on arrays within the step of a scan: restarts, masks, learning and the control of time steps.
struct Assign {
  ScanId scan = 0;
  Moment moment = Moment::end;
  Tasks tasks;
};

/// Brings an array to the host.
struct Record {
  ScanId scan = 0;
  const Part* owner = nullptr;
  Operand source;
  Schedule when{};
  std::optional<EdgeId> edge{};
  std::optional<std::size_t> queue{};  ///< among the graph's taps
  Operand target{};                    ///< where it has no queue
  double typical_bytes = 0;            ///< of a frame, as the mean over the ranks
  Shard shard{};                       ///< this rank's part. It records nothing unless it owns that.
  Operand sums{};                      ///< if present, of the steps since the last frame
  std::optional<Task> reduction{};     ///< its first input is left to fill in
  bool has_initial = false;            ///< whether it takes a frame before the first step

  std::size_t stage = 0;
};

/// An array that a training changes.
struct Trained {
  const TrainedArray* array = nullptr;
  Optimise op;
  Operand values;
  Operand gradient;  ///< or, for a running statistic, the batch's own
  Operand earlier{};
  std::array<Operand, 2> moments{};
};

/// Two scans that must take their steps together, and one by one. They may be the same.
struct Tie {
  ScanId first = 0;
  ScanId second = 0;
  std::string reason;
  const Part* owner = nullptr;  ///< set where the state of its delivery is the reason
};

}  // namespace gsyn
