#pragma once

#include <map>
#include <vector>

#include "engine/program.hpp"

namespace gsyn {

/// How the kernels of a block reach the device.
enum class Launching {
  recorded,    ///< as one graph
  one_by_one,  ///< so that a profiler sees each within its named range
  timed,       ///< with a wait for each block, and the time of each task
};

/// Owns a program's device memory and queues its steps.
class Executor {
 public:
  /// Allocates and loads the weights. `restart` must follow.
  Executor(const Model& model, const Program& program, Backend& backend);

  /// Returns everything to the time before the first step.
  void restart(Launching launching);
  /// Queues the steps before `end`, and does not wait for them.
  void advance_to(Index end);
  Index steps_queued() const { return step_; }
  std::byte* address(BufferId buffer) const { return buffers_[buffer].get(); }
  /// As they are once the queued steps are done, in the order of their layout.
  std::vector<float> weights_of(std::size_t connection) const;
  /// Since the restart, if launching is timed.
  const std::vector<double>& task_seconds() const { return task_seconds_; }

 private:
  /// For each step of a block, which cadences are due.
  using Pattern = std::vector<bool>;
  using AfterTask = std::function<void(std::size_t)>;

  Memory allocate(Index bytes);
  void write(BufferId buffer, const void* host, Index bytes);
  void load(BufferId buffer);
  void repack(BufferId weights) const;
  Binding bind(const Task& task, const Kernel& kernel);
  void queue_block(Range steps);
  void launch_block(Range steps, const AfterTask& after) const;
  void launch_task(std::size_t index, Range steps, Index block_start, const AfterTask& after) const;

  const Model& model_;
  const Program& program_;
  Backend& backend_;
  std::vector<Memory> buffers_;
  std::vector<Memory> packed_weights_;
  Memory scratch_;
  std::vector<Binding> bindings_;
  std::map<BufferId, std::vector<std::size_t>> packers_;  ///< the tasks that keep a copy of weights that change
  std::vector<Cadence> cadences_;
  std::map<Pattern, Backend::Action> graphs_;
  std::vector<double> task_seconds_;
  Launching launching_ = Launching::recorded;
  Index step_ = 0;
};

}  // namespace gsyn
