#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compute/ops/monitor.hpp"
#include "core/diverged.hpp"
#include "runtime/engine/tap.hpp"

namespace gsyn {

struct RunResult {
  struct Fault {
    std::size_t layer = 0;
    Index step = 0;          ///< counted from 1
    bool is_breach = false;  ///< of the neurons' requirement; or else it is NaN or infinity
  };

  Index first_step = 0;  ///< the steps before a run that was resumed
  Index steps = 0;       ///< that the probes have seen, from the very start
  double seconds = 0;
  std::optional<Fault> fault;        ///< the first, which stopped the run
  std::string bad_sample;            ///< the error of one that could not be read, before which the run stopped
  std::vector<Index> active;         ///< for each layer, the updates that gave non-zero activity
  Index updates_per_neuron = 0;      ///< over all steps and live batch elements
  std::vector<MethodTally> tallies;  ///< of each connection, on this rank
  TaskTimes task_times;              ///< of `run` or a timed rehearsal, on this rank
  std::vector<ProbeResult> probes;

  double steps_per_second() const { return seconds > 0 ? static_cast<double>(steps - first_step) / seconds : 0; }
  /// The share of a layer's updates that gave non-zero activity.
  double active_share(const Model& model, std::size_t layer) const;
};

/// Throws Diverged on all ranks, with the layer and the step, where the run met a fault.
void require_numbers(const Model& model, const RunResult& result);

/// Runs a program in chunks of steps. While the device runs one, the host reads the next one's input and writes the
/// previous one's output.
class Runner {
 public:
  /// What one rank wants. All do what any wants.
  struct Wish {
    bool stop = false;
    bool save = false;
  };
  /// Is told the steps done so far, a few times a second.
  using Poll = std::function<Wish(Index steps)>;
  /// Is called on every rank, between steps, with the probes' files flushed.
  using Save = std::function<void(const RunResult& so_far)>;
  /// What a checkpoint keeps beside the arrays, by name.
  using Counts = std::function<void(const std::string& name, Index& count)>;

  /// Takes all the memory of the run, and stands before the first step. It writes no file yet.
  Runner(const Model& model, const Program& program, Backend& backend, Group& ranks);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  void open(const CreateFile& create);
  void for_each_count(RunResult& result, const Counts& visit);
  /// Goes on from there. The state must have been written.
  void resume(const RunResult& so_far);
  /// It also times a sample of the blocks. The probes stay open.
  RunResult run(const Poll& poll, const Save& save);
  /// From now on it calls `action` after every so many steps, as it does a Save and before one.
  void pause_every(Index steps, Save action) { pause_ = {steps, std::move(action)}; }
  /// `run` in parts, for a program that steps the model: each `advance` takes the result of the one before.
  const RunResult& start() const { return start_; }
  /// Its end calls for no checkpoint.
  RunResult advance(RunResult so_far, Index end, const Poll& poll, const Save& save = {});
  /// Returns to the time before the first step.
  void restart();
  void close_probes(RunResult& result);
  /// What a probe has thrown on this rank, if any has. The run stops soon after.
  std::exception_ptr probe_failure() const;
  /// Runs from the start as `run` does, but drops what the probes see.
  RunResult rehearse(Launching launching);
  Executor& executor() { return executor_; }

 private:
  struct Chunk {
    Range steps;
    std::span<const Monitor> monitors;
    Backend::Action wait;
  };

  struct Pause {
    Index period = most_steps;
    Save action{};
  };

  /// The first step after this one that a checkpoint is planned to follow.
  Index next_checkpoint(Index step) const;
  RunResult run_steps(RunResult result, Index end, const Poll& poll, const Save& save, bool saves_last);
  void take_initial_step();
  /// The error of an input's file that has changed, or an empty text.
  std::string changed_input() const;
  Chunk queue_chunk(Index end, RunResult& result);
  void retire(const Chunk& chunk, RunResult& result);
  void drain_taps(Range steps);
  void add_up_counts(RunResult& result) const;

  const Model& model_;
  const Graph& graph_;
  Backend& backend_;
  Group& ranks_;
  Executor executor_;
  Memory monitors_;
  std::vector<Feed> feeds_;
  std::vector<Tap> taps_;
  Index settled_steps_;
  RunResult start_;
  Pause pause_;
  Index chunks_ = 0;
  Index chunk_length_ = 1;
};

}  // namespace gsyn
