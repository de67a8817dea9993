#include "runtime/engine/executor.hpp"

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

namespace gsyn {
namespace {

// Many probes with unrelated periods could otherwise make ever more patterns.
constexpr std::size_t most_graphs = 256;

// Timing a window on the GPU makes a graph and empties the queue, so it must be rare. On the CPU it only reads the
// clock. The longest strides are primes, which keeps them out of step with a model's own periods.
Index untimed_windows_after(Index windows, Device device) {
  return device == Device::cpu ? std::min<Index>(windows / 16, 60) : std::min<Index>(windows * 30, 16380);
}

bool takes(Task::Steps steps, Index step, Range window) {
  if (steps == Task::Steps::all) return true;
  if (steps == Task::Steps::first) return step == window.begin;
  return (step + 1 == window.end) == (steps == Task::Steps::last);
}

void add_seconds(std::vector<double>& sums, const std::vector<double>& seconds, Index windows) {
  for (std::size_t i = 0; i < seconds.size(); ++i) sums[i] += static_cast<double>(windows) * seconds[i];
}

}  // namespace

Executor::Executor(const Model& model, const Program& program, Backend& backend, Group& ranks)
    : model_(model),
      program_(program),
      graph_(program.graph),
      backend_(backend),
      transport_(graph_, backend, ranks),
      arena_(graph_, backend) {
  for (std::size_t i = 0; i < graph_.tasks.size(); ++i) {
    const Task& task = graph_.tasks[i];
    bindings_.push_back(bind(task, program.packed[i]));
    for (const Operand& input : task.inputs) {
      if (program.kernels[i].pack && input.buffer && graph_.buffers[*input.buffer].weights != nullptr)
        packers_[*input.buffer].insert(i);
    }
    follow(task.when);
    for (const Index period : task.restarts.periods()) follow(Schedule::first_of(period));
    for (const Schedule& when : task.stores_all) follow(when);
    skips_outputs_ |= task.when.on_save || std::ranges::any_of(task.stores_all, &Schedule::on_save);
  }
  for (const Stage& stage : graph_.stages) {
    for (const Index cut : stage.cuts) follow(Schedule::first_of(cut));
  }
  plan_repacking();
  prepare_all();
  pack_all();
}

// A kernel with several weights packs them all at once, so it does so after the last of the changes of one step.
void Executor::plan_repacking() {
  repacks_.resize(graph_.tasks.size());
  for (std::size_t i = 0; i < repacks_.size(); ++i) {
    for (const Operand& output : graph_.tasks[i].outputs) {
      const auto found =
          graph_.tasks[i].changes_weights && output.buffer ? packers_.find(*output.buffer) : packers_.end();
      if (found != packers_.end()) repacks_[i].insert(found->second.begin(), found->second.end());
    }
  }
  if (graph_.training != nullptr) return;
  for (const Stage& stage : graph_.stages) {
    std::map<std::size_t, Index> latest_change;
    for (Index i = stage.tasks.begin; i < stage.tasks.end; ++i) {
      latest_change.erase(i);
      for (const std::size_t packer : repacks_[i]) {
        const auto [earlier, is_first] = latest_change.emplace(packer, i);
        if (!is_first && graph_.tasks[earlier->second].when == graph_.tasks[i].when)
          repacks_[earlier->second].erase(packer);
        earlier->second = i;
      }
    }
  }
}

// Compilers run side by side.
void Executor::prepare_all() const {
  std::vector<std::exception_ptr> failures(bindings_.size());
  const auto count = std::ssize(bindings_);
#pragma omp parallel for schedule(dynamic)
  for (Index i = 0; i < count; ++i) {
    try {
      if (program_.kernels[i].prepare) program_.kernels[i].prepare(bindings_[i]);
    } catch (...) {
      failures[i] = std::current_exception();
    }
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

void Executor::follow(const Schedule& schedule) {
  if (std::ranges::count(schedules_, schedule) == 0) schedules_.push_back(schedule);
}

void Executor::warm_up() {
  for (std::size_t i = 0; i < bindings_.size() && backend_.device() != Device::cpu; ++i) {
    if (!graph_.tasks[i].is_message && !graph_.tasks[i].kernel_of) program_.kernels[i].launch(bindings_[i]);
  }
}

void Executor::restart(Launching launching) {
  const std::set<std::optional<BufferId>> packed(program_.packed.begin(), program_.packed.end());
  for (BufferId i = 0; i < graph_.buffers.size(); ++i) {
    if (!packed.contains(i)) arena_.reset(i);
  }
  for (std::size_t i = 0; i < graph_.setup.size(); ++i) {
    const Task& task = graph_.setup[i];
    if (task.is_message) {
      transport_.run(task, address(*task.outputs[0].buffer), 1);
    } else {
      program_.setup[i].launch(bind(task, {}));
    }
  }
  for (const auto& [weights, tasks] : packers_) {
    if (graph_.buffers[weights].weights->adapts) repack(weights);
  }
  backend_.finish();
  arena_.upload(graph_.schedules, model_.schedules.data());
  times_ = {std::vector<double>(graph_.tasks.size())};
  samples_.clear();
  launching_ = launching;
  first_step_ = step_ = 0;
  awaits_initial_step_ = graph_.has_initial_step;
}

void Executor::resume_at(Index step) {
  first_step_ = step_ = step;
  awaits_initial_step_ = false;
  arena_.upload(graph_.started, &step);
  pack_all();
}

void Executor::take_initial_step() {
  awaits_initial_step_ = false;
  for (Index task = graph_.initial_tasks.begin; task < graph_.initial_tasks.end; ++task) launch({task});
  pack_all();
}

void Executor::pack_all() {
  for (std::size_t i = 0; i < bindings_.size(); ++i) {
    if (program_.kernels[i].pack) program_.kernels[i].pack(bindings_[i]);
  }
  backend_.finish();
}

void Executor::advance_to(Index end) {
  while (step_ < end) {
    const Range steps{step_, std::min(end, graph_.windows.end(step_))};
    queue_window(steps, skips_outputs_ && steps.end == end);
    step_ = steps.end;
  }
}

void Executor::launch_tasks(Range tasks) {
  for (const Calls& stretch : calls_of({0, graph_.windows.steps}, false)) {
    for (const Call& call : stretch) {
      if (call.task >= tasks.begin && call.task < tasks.end) launch(call);
    }
  }
}

void Executor::pack_for(Range tasks) const {
  std::set<Index> packing;
  for (const auto& [weights, packers] : packers_) {
    if (graph_.buffers[weights].weights->adapts) packing.insert(packers.begin(), packers.end());
  }
  for (const Index task : packing) {
    if (task >= tasks.begin && task < tasks.end) program_.kernels[task].pack(bindings_[task]);
  }
}

void Executor::repack(BufferId weights) const {
  const auto found = packers_.find(weights);
  if (found == packers_.end()) return;
  for (const std::size_t task : found->second) program_.kernels[task].pack(bindings_[task]);
}

Binding Executor::bind(const Task& task, std::optional<BufferId> packed) const {
  Binding binding;
  const auto base = [this](std::optional<BufferId> buffer) { return buffer ? address(*buffer) : nullptr; };
  for (const Operand& operand : task.inputs) binding.inputs.push_back({base(operand.buffer), operand.layout});
  for (const Operand& operand : task.outputs) binding.outputs.push_back({base(operand.buffer), operand.layout});
  binding.scratch = base(program_.scratch);
  binding.packed = base(packed);
  binding.clock = reinterpret_cast<const Clock*>(address(graph_.clocks)) +
                  static_cast<Index>(task.draw_schedule) * graph_.tick.clock_stride;
  if (task.delivers && !task.is_rim && !task.when.on_save)
    binding.tally = reinterpret_cast<MethodTally*>(address(graph_.tallies)) + *task.delivers;
  return binding;
}

std::vector<Executor::Calls> Executor::calls_of(Range steps, bool may_be_saved) const {
  std::vector<Calls> stretches;
  const auto add_calls = [&](Index index, Range block) {
    const Task& task = graph_.tasks[index];
    const Index together = program_.kernels[index].takes_blocks && task.when.period == 1 ? block.size() : 1;
    for (Index step = block.begin; step < block.end; step += together) {
      const auto is_on = [&](const Schedule& when) {
        return is_due(when, step) || (when.on_save && may_be_saved && step + together == steps.end);
      };
      if (!is_on(task.when) || !takes(task.in_window, step, steps)) continue;
      Call call{
          index, step - steps.begin, step - block.begin, together, 0, std::ranges::any_of(task.stores_all, is_on)};
      for (Index i = 0; i < together; ++i) call.restarts |= task.restarts.due(step + i) ? 1U << i : 0;
      if (stretches.empty() || task.is_message || is_on_host(stretches.back())) stretches.emplace_back();
      Calls& stretch = stretches.back();
      call.may_start_early = !stretch.empty() && std::ranges::count(task.overlaps, stretch.back().task) > 0;
      stretch.push_back(call);
    }
  };
  if (graph_.training != nullptr) {
    for (Index i = 0; i < std::ssize(graph_.tasks); ++i)
      add_calls(i, {steps.begin + graph_.tasks[i].steps.begin, steps.begin + graph_.tasks[i].steps.end});
    return stretches;
  }
  add_calls(0, steps);
  for (const Stage& stage : graph_.stages) {
    for (Range block{0, steps.begin}; block.end < steps.end;) {
      block = {block.end, std::min(stage.block_end(block.end), steps.end)};
      for (Index i = stage.tasks.begin; i < stage.tasks.end; ++i) add_calls(i, block);
    }
  }
  return stretches;
}

void Executor::queue_window(Range steps, bool may_be_saved) {
  if (launching_ == Launching::timed) {
    times_.steps += steps.size();
    time_window(steps, may_be_saved);
    return;
  }
  Pattern pattern{may_be_saved};
  for (Index step = steps.begin; step < steps.end; ++step) {
    for (const Schedule& schedule : schedules_) pattern.push_back(is_due(schedule, step));
  }
  if (launching_ == Launching::sampled && sample_window(pattern, steps, may_be_saved)) return;
  auto graph = graphs_.find(pattern);
  if (launching_ == Launching::one_by_one || graph == graphs_.end()) {
    const bool records = launching_ != Launching::one_by_one && graphs_.size() < most_graphs;
    std::vector<Backend::Action> actions;
    for (const Calls& stretch : calls_of(steps, may_be_saved)) {
      const Backend::Action launches = [this, stretch] {
        for (const Call& call : stretch) launch(call);
      };
      if (records) actions.push_back(is_on_host(stretch) ? launches : backend_.record(launches));
      if (!records) launches();
    }
    if (!records) return;
    graph = graphs_.emplace(pattern, std::move(actions)).first;
  }
  for (const Backend::Action& action : graph->second) action();
}

// It goes by counts alone, so all ranks time the same windows.
bool Executor::sample_window(const Pattern& pattern, Range steps, bool may_be_saved) {
  if (samples_.size() == most_graphs && !samples_.contains(pattern)) return false;
  Sample& sample = samples_[pattern];
  ++sample.windows;
  times_.steps += steps.size();
  if (sample.untimed < sample.gap) {
    ++sample.untimed;
    return false;
  }
  add_seconds(times_.seconds, sample.seconds, std::exchange(sample.untimed, 0));
  sample.seconds = time_window(steps, may_be_saved);
  sample.gap = untimed_windows_after(sample.windows, backend_.device());
  return true;
}

TaskTimes Executor::task_times() const {
  TaskTimes times = times_;
  for (const auto& [pattern, sample] : samples_) add_seconds(times.seconds, sample.seconds, sample.untimed);
  return times;
}

std::vector<double> Executor::time_window(Range steps, bool may_be_saved) {
  std::vector<double> seconds(graph_.tasks.size());
  for (const Calls& stretch : calls_of(steps, may_be_saved)) time_stretch(stretch, seconds);
  add_seconds(times_.seconds, seconds, 1);
  times_.timed_steps += steps.size();
  return seconds;
}

void Executor::time_stretch(const Calls& stretch, std::vector<double>& seconds) {
  if (is_on_host(stretch)) {
    const auto start = std::chrono::steady_clock::now();
    launch(stretch.front());
    seconds[stretch.front().task] += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return;
  }
  const std::vector<double> laps = backend_.time([&](const Backend::Action& lap) {
    for (const Call& call : stretch) {
      launch(call);
      lap();
    }
  });
  for (std::size_t i = 0; i < stretch.size(); ++i) seconds[stretch[i].task] += laps[i];
}

void Executor::launch(const Call& call) {
  const Task& task = graph_.tasks[call.task];
  backend_.within_range(task.owner != nullptr ? task.owner->name.c_str() : "clock", [&] {
    if (task.is_message) return transport_.run(task, address(*task.outputs[0].buffer), call.steps);
    Binding binding = bindings_[call.task];
    const auto move_on = [&](auto& views, const std::vector<Operand>& operands) {
      for (std::size_t i = 0; i < views.size(); ++i) {
        const bool by_window = operands[i].buffer && graph_.buffers[*operands[i].buffer].by_window;
        views[i] = views[i].at_step(by_window ? call.in_window : call.in_block);
      }
    };
    move_on(binding.inputs, task.inputs);
    move_on(binding.outputs, task.outputs);
    binding.clock += call.in_window;
    binding.restarts = call.restarts;
    binding.steps = call.steps;
    binding.stores_all = call.stores_all;
    binding.may_start_early = call.may_start_early;
    program_.kernels[call.task].launch(binding);
    for (const std::size_t packer : repacks_[call.task]) program_.kernels[packer].pack(bindings_[packer]);
  });
}

}  // namespace gsyn
