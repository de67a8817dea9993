#pragma once

#include <map>
#include <vector>

#include "runtime/engine/program.hpp"
#include "runtime/engine/transport.hpp"

namespace gsyn {

/// How the kernels of a block reach the device.
enum class Launching {
  recorded,    ///< as one graph
  one_by_one,  ///< so that a profiler sees each within its named range
  timed,       ///< with a wait for each block, and the time of each task
  sampled,     ///< recorded, but timed for a few of the blocks
};

/// Where the time of some steps went.
struct TaskTimes {
  std::vector<double> seconds;  ///< of each task. A block that was not timed counts as the last timed one like it.
  Index steps = 0;
  Index timed_steps = 0;
};

/// Owns a program's device memory and queues its steps.
class Executor {
 public:
  /// Allocates and loads the weights. `restart` must follow.
  Executor(const Model& model, const Program& program, Backend& backend, Group& ranks);

  /// Libraries load code on their first call, which must not fall within a recording. It goes before `restart`.
  void warm_up();
  /// Returns everything to the time before the first step.
  void restart(Launching launching);
  /// Goes on after this many steps. The state must have been written since the restart.
  void resume_at(Index step);
  bool awaits_step_zero() const { return awaits_step_zero_; }
  /// The inputs' first frames must be in their queues. The probes' frames go to the first slots of theirs.
  void take_step_zero();
  /// After these weights were written. It does nothing for another buffer.
  void repack(BufferId weights) const;
  /// Makes the next step compute again whatever stands for a period, after its sources were written from outside.
  void refresh_held() { first_step_ = step_; }
  /// Queues the steps before `end`. It waits for them only where ranks exchange something.
  void advance_to(Index end);
  Index steps_queued() const { return step_; }
  /// Which frame of a blocked stage's arrays has the latest step.
  Index latest_frame() const { return latest_frame_; }
  std::byte* address(BufferId buffer) const { return buffers_[buffer].get(); }
  /// Whoever keeps a copy keeps the memory.
  const std::shared_ptr<std::byte>& memory(BufferId buffer) const { return buffers_[buffer]; }
  const Binding& binding(std::size_t task) const { return bindings_[task]; }
  /// The packed values of an operand once the queued steps are done. It may be a store of bits.
  std::vector<float> read(const Operand& operand, bool as_bits = false) const;
  void write(const Operand& operand, std::span<const float> values, bool as_bits = false);
  void launch_as(Launching launching) { launching_ = launching; }
  /// Since the restart, if launching is timed or sampled.
  TaskTimes task_times() const;

 private:
  /// For each step of a block, which cadences are due.
  using Pattern = std::vector<bool>;

  struct Call {
    std::size_t task = 0;
    Index offset = 0;  ///< of its first step within the block
    Index steps = 1;
    bool may_be_saved = false;
  };
  /// Calls for the device, or one for the host.
  using Stretch = std::vector<Call>;

  /// The blocks of one pattern. Each pattern is sampled by itself, so that rare work such as learning is not missed.
  struct Sample {
    std::vector<double> seconds;  ///< of each task, in the last block that was timed
    Index blocks = 0;
    Index untimed = 0;  ///< since that one
    Index gap = 0;      ///< the untimed blocks before the next
  };

  Memory allocate(Index bytes);
  std::vector<std::byte> bytes_of(BufferId buffer) const;
  void upload(BufferId buffer, const void* host, Index bytes);
  void load(BufferId buffer);
  void pack_all();
  Binding bind(const Task& task, const Kernel& kernel);
  bool is_due(const Schedule& schedule, Index step) const {
    return schedule.due(step) || (schedule.on_resume && step == first_step_);
  }
  std::vector<Stretch> calls_of(Range steps, bool may_be_saved) const;
  void queue_block(Range steps, bool may_be_saved);
  /// Returns whether it took the block.
  bool sample_block(const Pattern& pattern, Range steps, bool may_be_saved);
  std::vector<double> time_block(Range steps, bool may_be_saved);
  void time_stretch(const Stretch& stretch, std::vector<double>& seconds);
  void launch(const Call& call);
  bool is_on_host(const Stretch& stretch) const { return needs_host(program_.plan.tasks[stretch.front().task].op); }

  const Model& model_;
  const Program& program_;
  Backend& backend_;
  Transport transport_;
  std::vector<std::shared_ptr<std::byte>> buffers_;
  std::vector<Memory> packed_weights_;
  Memory scratch_;
  std::vector<Binding> bindings_;
  std::map<BufferId, std::vector<std::size_t>> packers_;  ///< the tasks that keep a copy of the weights
  std::vector<Schedule> schedules_;
  std::map<Pattern, std::vector<Backend::Action>> graphs_;
  std::map<Pattern, Sample> samples_;
  TaskTimes times_;  ///< without the seconds of the samples' untimed blocks
  Launching launching_ = Launching::recorded;
  Index first_step_ = 0;
  Index step_ = 0;
  Index latest_frame_ = 0;
  bool awaits_step_zero_ = false;
};

}  // namespace gsyn
