#include "engine/executor.hpp"

#include <algorithm>

namespace gsyn {
namespace {

// Like steps share one graph, which spreads the cost of launching it.
constexpr Index steps_per_graph = 8;
// Many probes with unrelated periods could otherwise make ever more patterns.
constexpr std::size_t most_graphs = 256;

}  // namespace

Executor::Executor(const Model& model, const Program& program, Context& context)
    : program_(program), context_(context), scratch_(allocate(program.scratch_bytes)) {
  const Plan& plan = program.plan;
  for (const Buffer& buffer : plan.buffers) {
    buffers_.push_back(allocate(buffer.bytes));
    if (buffer.weights != nullptr) write(buffers_.size() - 1, buffer.weights->load().data(), buffer.bytes);
  }
  const Clock before_start;
  write(plan.clock, &before_start, sizeof(before_start));
  write(plan.schedules, model.schedules.data(), plan.buffers[plan.schedules].bytes);

  for (std::size_t i = 0; i < plan.setup.size(); ++i) program.setup[i].launch(bind(plan.setup[i], program.setup[i]));
  for (std::size_t i = 0; i < plan.step.size(); ++i) {
    const Task& task = plan.step[i];
    const Kernel& kernel = program.step[i];
    const Binding& binding = bindings_.emplace_back(bind(task, kernel));
    if (kernel.pack) kernel.pack(binding);
    // Libraries load code on their first call, which must not fall within a recording. The step overwrites the result.
    if (task.delivers && context.device() != Device::cpu) kernel.launch(binding);
    if (std::count(cadences_.begin(), cadences_.end(), task.when) == 0) cadences_.push_back(task.when);
  }
  context.finish();
}

void Executor::advance(Index count) {
  for (const Index end = step_ + count; step_ < end;) {
    Pattern pattern{due_at(step_), 1};
    Index& alike = pattern.second;
    while (alike < std::min(steps_per_graph, end - step_) && due_at(step_ + alike) == pattern.first) ++alike;
    if (alike < steps_per_graph) alike = 1;
    graph_for(pattern)();
    step_ += alike;
  }
}

Memory Executor::allocate(Index bytes) { return bytes > 0 ? context_.allocate(bytes) : Memory(nullptr, nullptr); }

void Executor::write(BufferId buffer, const void* host, Index bytes) {
  if (bytes == 0) return;
  context_.upload(address(buffer), host, bytes);
  context_.finish();
}

Binding Executor::bind(const Task& task, const Kernel& kernel) {
  Binding binding;
  const auto base = [this](const Operand& operand) { return operand.buffer ? address(*operand.buffer) : nullptr; };
  for (const Operand& operand : task.inputs) binding.inputs.push_back({base(operand), operand.layout});
  for (const Operand& operand : task.outputs) binding.outputs.push_back({base(operand), operand.layout});
  binding.scratch = scratch_.get();
  binding.packed = packed_weights_.emplace_back(allocate(kernel.packed_bytes)).get();
  binding.clock = reinterpret_cast<const Clock*>(address(program_.plan.clock));
  return binding;
}

std::vector<bool> Executor::due_at(Index step) const {
  std::vector<bool> due;
  due.reserve(cadences_.size());
  for (const Cadence& cadence : cadences_) due.push_back(cadence.due(step));
  return due;
}

const Context::Action& Executor::graph_for(const Pattern& pattern) {
  if (const auto found = graphs_.find(pattern); found != graphs_.end()) return found->second;
  if (graphs_.size() == most_graphs) graphs_.clear();
  std::vector<std::size_t> tasks;
  for (std::size_t i = 0; i < bindings_.size(); ++i) {
    if (program_.plan.step[i].when.due(step_)) tasks.push_back(i);
  }
  return graphs_[pattern] = context_.record([this, tasks, steps = pattern.second] {
    for (Index step = 0; step < steps; ++step) {
      for (const std::size_t i : tasks) program_.step[i].launch(bindings_[i]);
    }
  });
}

}  // namespace gsyn
