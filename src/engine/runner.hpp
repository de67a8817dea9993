#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/queues.hpp"
#include "ops/update.hpp"

namespace gsyn {

struct RunResult {
  struct Nan {
    std::size_t layer = 0;
    Index step = 0;  ///< counted from 1
  };

  Index steps = 0;  ///< that the probes have seen
  double seconds = 0;
  std::optional<Nan> nan;                ///< the first, which stopped the run
  std::exception_ptr bad_sample;         ///< the error of one that could not be read, before which the run stopped
  std::vector<std::uint64_t> active;     ///< for each layer, the updates that gave non-zero activity
  std::uint64_t updates_per_neuron = 0;  ///< over all steps and live batch elements
  std::vector<MethodTally> tallies;      ///< of each connection
  std::vector<double> task_seconds;      ///< of a timed rehearsal
  std::vector<ProbeResult> probes;

  double steps_per_second() const { return seconds > 0 ? static_cast<double>(steps) / seconds : 0; }
  /// The share of a layer's updates that gave non-zero activity.
  double active_share(const Model& model, std::size_t layer) const;
};

/// Throws, with the layer and the step, where the run met a NaN.
void require_numbers(const Model& model, const RunResult& result);

/// Runs a program in chunks of steps. While the device runs one, the host reads the next one's input and writes the
/// previous one's output.
class Runner {
 public:
  /// Is told the steps done so far, a few times a second, and returns whether to go on.
  using Progress = std::function<bool(Index steps)>;

  /// Takes all the memory of the run. It writes no file yet.
  Runner(const Model& model, const Program& program, Backend& backend);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  RunResult run(const CreateFile& create, const Progress& progress);
  /// Runs from the start as `run` does, but drops what the probes see.
  RunResult rehearse(Launching launching);
  const Executor& executor() const { return executor_; }

 private:
  struct Chunk {
    Range steps;
    std::span<const Monitor> monitors;
    Backend::Action wait;
  };

  RunResult run_steps(Launching launching, const Progress& progress);
  Chunk queue_chunk(Index length, Index parity, RunResult& result);
  void retire(const Chunk& chunk, RunResult& result);

  const Model& model_;
  const Plan& plan_;
  Backend& backend_;
  Executor executor_;
  Memory monitors_;
  std::vector<Feed> feeds_;
  std::vector<Tap> taps_;
};

}  // namespace gsyn
