#include "engine/executor.hpp"

#include <algorithm>

#include "ops/learning.hpp"

namespace gsyn {
namespace {

// Many probes with unrelated periods could otherwise make ever more patterns.
constexpr std::size_t most_graphs = 256;

}  // namespace

Executor::Executor(const Model& model, const Program& program, Backend& backend)
    : model_(model), program_(program), backend_(backend), scratch_(allocate(program.scratch_bytes)) {
  const Plan& plan = program.plan;
  for (const Buffer& buffer : plan.buffers) {
    buffers_.push_back(allocate(buffer.bytes));
    if (buffer.weights != nullptr) load(buffers_.size() - 1);
  }
  for (std::size_t i = 0; i < plan.tasks.size(); ++i) {
    const Task& task = plan.tasks[i];
    const Kernel& kernel = program.kernels[i];
    const Binding& binding = bindings_.emplace_back(bind(task, kernel));
    if (kernel.pack) kernel.pack(binding);
    // Libraries load code on their first call, which must not fall within a recording.
    if ((task.delivers || task.op.is<Correlate>()) && backend.device() != Device::cpu) kernel.launch(binding);
    for (const Operand& input : task.inputs) {
      const Weights* weights = input.buffer ? plan.buffers[*input.buffer].weights : nullptr;
      if (kernel.pack && weights != nullptr && weights->adapts) packers_[*input.buffer].push_back(i);
    }
    if (std::count(cadences_.begin(), cadences_.end(), task.when) == 0) cadences_.push_back(task.when);
  }
}

void Executor::restart(Launching launching) {
  const Plan& plan = program_.plan;
  for (BufferId i = 0; i < buffers_.size(); ++i) {
    if (plan.buffers[i].weights == nullptr && plan.buffers[i].bytes > 0)
      backend_.clear(address(i), plan.buffers[i].bytes);
  }
  backend_.finish();
  for (BufferId i = 0; i < buffers_.size(); ++i) {
    if (plan.buffers[i].weights != nullptr && plan.buffers[i].weights->adapts) load(i);
  }
  for (std::size_t i = 0; i < plan.setup.size(); ++i) program_.setup[i].launch(bind(plan.setup[i], program_.setup[i]));
  for (const auto& [weights, tasks] : packers_) repack(weights);
  backend_.finish();
  write(plan.schedules, model_.schedules.data(), plan.buffers[plan.schedules].bytes);
  task_seconds_.assign(plan.tasks.size(), 0);
  launching_ = launching;
  step_ = 0;
}

void Executor::advance_to(Index end) {
  while (step_ < end) {
    const Range steps{step_, std::min(end, program_.plan.block_end(step_))};
    queue_block(steps);
    step_ = steps.end;
  }
}

Memory Executor::allocate(Index bytes) { return bytes > 0 ? backend_.allocate(bytes) : Memory(nullptr, nullptr); }

void Executor::write(BufferId buffer, const void* host, Index bytes) {
  if (bytes == 0) return;
  backend_.upload(address(buffer), host, bytes);
  backend_.finish();
}

void Executor::load(BufferId buffer) {
  const Buffer& planned = program_.plan.buffers[buffer];
  write(buffer, planned.weights->load().data(), planned.bytes);
}

void Executor::repack(BufferId weights) const {
  const auto found = packers_.find(weights);
  if (found == packers_.end()) return;
  for (const std::size_t task : found->second) program_.kernels[task].pack(bindings_[task]);
}

std::vector<float> Executor::weights_of(std::size_t connection) const {
  const BufferId buffer = program_.plan.weights[connection].value();
  const Index bytes = program_.plan.buffers[buffer].bytes;
  std::vector<float> values(bytes / float_bytes(1));
  backend_.download(values.data(), address(buffer), bytes);
  backend_.finish();
  return values;
}

Binding Executor::bind(const Task& task, const Kernel& kernel) {
  Binding binding;
  const auto base = [this](const Operand& operand) { return operand.buffer ? address(*operand.buffer) : nullptr; };
  for (const Operand& operand : task.inputs) binding.inputs.push_back({base(operand), operand.layout});
  for (const Operand& operand : task.outputs) binding.outputs.push_back({base(operand), operand.layout});
  binding.scratch = scratch_.get();
  if (kernel.packed_bytes > 0) binding.packed = packed_weights_.emplace_back(allocate(kernel.packed_bytes)).get();
  binding.clock = reinterpret_cast<const Clock*>(address(program_.plan.clocks));
  if (task.delivers) binding.tally = reinterpret_cast<MethodTally*>(address(program_.plan.tallies)) + *task.delivers;
  return binding;
}

void Executor::queue_block(Range steps) {
  if (launching_ == Launching::timed) {
    std::vector<std::size_t> tasks;
    const std::vector<double> laps = backend_.time([&](const Backend::Action& lap) {
      launch_block(steps, [&](std::size_t task) {
        tasks.push_back(task);
        lap();
      });
    });
    for (std::size_t i = 0; i < tasks.size(); ++i) task_seconds_[tasks[i]] += laps[i];
    return;
  }
  Pattern pattern;
  for (Index step = steps.begin; step < steps.end; ++step) {
    for (const Cadence& cadence : cadences_) pattern.push_back(cadence.due(step));
  }
  const auto launches = [this, steps] { launch_block(steps, [](std::size_t /*task*/) {}); };
  if (launching_ == Launching::one_by_one || (graphs_.size() == most_graphs && !graphs_.contains(pattern)))
    return launches();
  if (!graphs_.contains(pattern)) graphs_.emplace(pattern, backend_.record(launches));
  graphs_.at(pattern)();
}

void Executor::launch_block(Range steps, const AfterTask& after) const {
  for (const Stage& stage : program_.plan.stages) {
    const Index stride = stage.blocked ? steps.size() : 1;
    for (Index first = steps.begin; first < steps.end; first += stride) {
      for (std::size_t i = stage.begin; i < stage.end; ++i) launch_task(i, {first, first + stride}, steps.begin, after);
    }
  }
}

void Executor::launch_task(std::size_t index, Range steps, Index block_start, const AfterTask& after) const {
  const Task& task = program_.plan.tasks[index];
  const Kernel& kernel = program_.kernels[index];
  const Index together = kernel.takes_blocks && task.when.period == 1 ? steps.size() : 1;
  for (Index step = steps.begin; step < steps.end; step += together) {
    if (!task.when.due(step)) continue;
    Binding binding = bindings_[index].at_step(step - block_start);
    binding.steps = together;
    backend_.within_range(task.owner != nullptr ? task.owner->name.c_str() : "clock", [&] {
      kernel.launch(binding);
      if (task.changes_weights) repack(*task.outputs[0].buffer);
    });
    after(index);
  }
}

}  // namespace gsyn
