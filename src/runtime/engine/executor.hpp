#pragma once

#include <map>
#include <set>
#include <vector>

#include "compiler/driver/program.hpp"
#include "runtime/engine/arena.hpp"
#include "runtime/engine/transport.hpp"

namespace gsyn {

/// How the kernels of a window reach the device.
enum class Launching {
  recorded,    ///< as one graph
  one_by_one,  ///< so that a profiler sees each within its named range
  timed,       ///< with a wait for each window, and the time of each task
  sampled,     ///< recorded, but timed for a few of the windows
};

/// Where the time of some steps went.
struct TaskTimes {
  std::vector<double> seconds;  ///< of each task. A window that was not timed counts as the last timed one like it.
  Index steps = 0;
  Index timed_steps = 0;
};

/// Queues a program's steps.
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
  bool awaits_initial_step() const { return awaits_initial_step_; }
  /// The inputs' first frames must be in their queues. The probes' frames go to the first slots of theirs.
  void take_initial_step();
  /// After these weights were written. It does nothing for another buffer.
  void repack(BufferId weights) const;
  /// Makes the next step compute again whatever stands for a period, after its sources were written from outside.
  void refresh_held() { first_step_ = step_; }
  /// Queues the steps before `end`. It waits for them only where ranks exchange something.
  void advance_to(Index end);
  // For the host of an unrolled graph, which records them.
  void launch_tasks(Range tasks);
  /// Of the weights that may change.
  void pack_for(Range tasks) const;
  Index steps_queued() const { return step_; }
  const Arena& arena() const { return arena_; }
  std::byte* address(BufferId buffer) const { return arena_.address(buffer); }
  const Binding& binding(std::size_t task) const { return bindings_[task]; }
  void launch_as(Launching launching) { launching_ = launching; }
  /// Since the restart, if launching is timed or sampled.
  TaskTimes task_times() const;

 private:
  /// For each step of a window, which schedules are due.
  using Pattern = std::vector<bool>;

  struct Call {
    Index task = 0;
    Index in_window = 0;  ///< the place of its first step
    Index in_block = 0;
    Index steps = 1;
    std::uint32_t restarts = 0;
    bool stores_all = false;
    bool may_start_early = false;
  };
  /// Calls for the device, or one for the host.
  using Calls = std::vector<Call>;

  /// The windows of one pattern. Each pattern is sampled by itself, so that rare work such as learning is not missed.
  struct Sample {
    std::vector<double> seconds;  ///< of each task, in the last window that was timed
    Index windows = 0;
    Index untimed = 0;  ///< since that one
    Index gap = 0;      ///< the untimed windows before the next
  };

  void plan_repacking();
  void prepare_all() const;
  void pack_all();
  Binding bind(const Task& task, std::optional<BufferId> packed) const;
  void follow(const Schedule& schedule);
  bool is_due(const Schedule& schedule, Index step) const {
    return schedule.due(step) || (schedule.on_resume && step == first_step_);
  }
  std::vector<Calls> calls_of(Range steps, bool may_be_saved) const;
  void queue_window(Range steps, bool may_be_saved);
  /// Returns whether it took the window.
  bool sample_window(const Pattern& pattern, Range steps, bool may_be_saved);
  std::vector<double> time_window(Range steps, bool may_be_saved);
  void time_stretch(const Calls& stretch, std::vector<double>& seconds);
  void launch(const Call& call);
  bool is_on_host(const Calls& stretch) const { return graph_.tasks[stretch.front().task].is_message; }

  const Model& model_;
  const Program& program_;
  const Graph& graph_;
  Backend& backend_;
  Transport transport_;
  Arena arena_;
  std::vector<Binding> bindings_;
  std::map<BufferId, std::set<std::size_t>> packers_;  ///< the tasks that keep a copy of the weights
  std::vector<std::set<std::size_t>> repacks_;         ///< those that pack after each task
  std::vector<Schedule> schedules_;                    ///< on which the calls of a window depend
  bool skips_outputs_ = false;                         ///< whether some work is only for steps that may be saved
  std::map<Pattern, std::vector<Backend::Action>> graphs_;
  std::map<Pattern, Sample> samples_;
  TaskTimes times_;  ///< without the seconds of the samples' untimed windows
  Launching launching_ = Launching::recorded;
  Index first_step_ = 0;
  Index step_ = 0;
  bool awaits_initial_step_ = false;
};

}  // namespace gsyn
