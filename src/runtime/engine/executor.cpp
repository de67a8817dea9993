#include "runtime/engine/executor.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "compute/ops/learning.hpp"
#include "compute/ops/plugin_op.hpp"

namespace gsyn {
namespace {

// Many probes with unrelated periods could otherwise make ever more patterns.
constexpr std::size_t most_graphs = 256;

// Timing a block on the GPU makes a graph and empties the queue, so it must be rare. On the CPU it only reads the
// clock. The longest strides are primes, which keeps them out of step with a model's own periods.
Index untimed_blocks_after(Index blocks, Device device) {
  return device == Device::cpu ? std::min<Index>(blocks / 16, 60) : std::min<Index>(blocks * 30, 16380);
}

void add_seconds(std::vector<double>& sums, const std::vector<double>& seconds, Index blocks) {
  for (std::size_t i = 0; i < seconds.size(); ++i) sums[i] += static_cast<double>(blocks) * seconds[i];
}

// Calls visit(place in the buffer, place among the packed values) for each cell.
template <class Visit>
void for_each_stored_cell(const Layout& layout, const Visit& visit) {
  for (Index packed = 0; packed < layout.extent.count(); packed += layout.extent.f)
    visit(layout.at(unravel(packed, layout.extent)), packed);
}

}  // namespace

Executor::Executor(const Model& model, const Program& program, Backend& backend, Group& ranks)
    : model_(model),
      program_(program),
      backend_(backend),
      transport_(program.plan, model.coords, backend, ranks),
      scratch_(allocate(program.scratch_bytes)) {
  const Plan& plan = program.plan;
  for (const Buffer& buffer : plan.buffers) {
    buffers_.emplace_back(allocate(buffer.bytes));
    if (buffer.weights != nullptr) load(buffers_.size() - 1);
    if (!buffer.table.empty()) upload(buffers_.size() - 1, buffer.table.data(), buffer.bytes);
  }
  for (std::size_t i = 0; i < plan.tasks.size(); ++i) {
    const Task& task = plan.tasks[i];
    const Kernel& kernel = program.kernels[i];
    const Binding& binding = bindings_.emplace_back(bind(task, kernel));
    if (kernel.pack) kernel.pack(binding);
    for (const Operand& input : task.inputs) {
      if (kernel.pack && input.buffer && plan.buffers[*input.buffer].weights != nullptr)
        packers_[*input.buffer].push_back(i);
    }
    if (std::count(schedules_.begin(), schedules_.end(), task.when) == 0) schedules_.push_back(task.when);
  }
}

void Executor::warm_up() {
  for (std::size_t i = 0; i < bindings_.size() && backend_.device() != Device::cpu; ++i) {
    const Task& task = program_.plan.tasks[i];
    if (task.delivers || task.op.is<Correlate>() || task.op.is<PluginOp>()) program_.kernels[i].launch(bindings_[i]);
  }
}

void Executor::restart(Launching launching) {
  const Plan& plan = program_.plan;
  for (BufferId i = 0; i < buffers_.size(); ++i) {
    if (plan.buffers[i].weights == nullptr && plan.buffers[i].table.empty() && plan.buffers[i].bytes > 0)
      backend_.clear(address(i), plan.buffers[i].bytes);
  }
  backend_.finish();
  for (BufferId i = 0; i < buffers_.size(); ++i) {
    if (plan.buffers[i].weights != nullptr && plan.buffers[i].weights->adapts) load(i);
  }
  for (std::size_t i = 0; i < plan.setup.size(); ++i) {
    const Task& task = plan.setup[i];
    if (needs_host(task.op)) {
      transport_.run(task, address(*task.outputs[0].buffer), 1);
    } else {
      program_.setup[i].launch(bind(task, program_.setup[i]));
    }
  }
  for (const auto& [weights, tasks] : packers_) {
    if (plan.buffers[weights].weights->adapts) repack(weights);
  }
  backend_.finish();
  upload(plan.schedules, model_.schedules.data(), plan.buffers[plan.schedules].bytes);
  times_ = {std::vector<double>(plan.tasks.size())};
  samples_.clear();
  launching_ = launching;
  first_step_ = step_ = latest_frame_ = 0;
  awaits_step_zero_ = model_.simulation.step_zero;
}

void Executor::resume_at(Index step) {
  first_step_ = step_ = step;
  awaits_step_zero_ = false;
  upload(program_.plan.started, &step, sizeof(step));
  pack_all();
}

void Executor::take_step_zero() {
  awaits_step_zero_ = false;
  for (std::size_t task = program_.plan.step_zero.begin; task < program_.plan.step_zero.end; ++task) launch({task});
  pack_all();
}

void Executor::pack_all() {
  for (std::size_t i = 0; i < bindings_.size(); ++i) {
    if (program_.kernels[i].pack) program_.kernels[i].pack(bindings_[i]);
  }
  backend_.finish();
}

void Executor::advance_to(Index end) {
  // Only a coding loop skips outputs, so no other plan needs a second set of graphs.
  const bool skips_outputs = std::ranges::any_of(program_.plan.strategy.layers,
                                                 [](const LayerStrategy& layer) { return layer.loop.has_value(); });
  while (step_ < end) {
    const Range steps{step_, std::min(end, program_.plan.block_end(step_))};
    queue_block(steps, skips_outputs && steps.end == end);
    latest_frame_ = steps.size() - 1;
    step_ = steps.end;
  }
}

Memory Executor::allocate(Index bytes) { return bytes > 0 ? backend_.allocate(bytes) : Memory(nullptr, nullptr); }

void Executor::upload(BufferId buffer, const void* host, Index bytes) {
  if (bytes == 0) return;
  backend_.upload(address(buffer), host, bytes);
  backend_.finish();
}

void Executor::load(BufferId buffer) {
  const Buffer& planned = program_.plan.buffers[buffer];
  upload(buffer, planned.weights->load().data(), planned.bytes);
}

void Executor::repack(BufferId weights) const {
  const auto found = packers_.find(weights);
  if (found == packers_.end()) return;
  for (const std::size_t task : found->second) program_.kernels[task].pack(bindings_[task]);
}

std::vector<std::byte> Executor::bytes_of(BufferId buffer) const {
  std::vector<std::byte> bytes(program_.plan.buffers[buffer].bytes);
  backend_.download(bytes.data(), address(buffer), std::ssize(bytes));
  backend_.finish();
  return bytes;
}

std::vector<float> Executor::read(const Operand& operand, bool as_bits) const {
  const Layout& layout = operand.layout;
  std::vector<float> values(layout.extent.count());
  if (values.empty()) return values;
  if (!as_bits && layout.is_nhwc()) {
    backend_.download(values.data(), address(*operand.buffer) + float_bytes(layout.offset), layout.bytes());
    backend_.finish();
    return values;
  }
  const std::vector<std::byte> bytes = bytes_of(*operand.buffer);
  for_each_stored_cell(layout, [&](Index at, Index packed) {
    if (!as_bits) std::memcpy(&values[packed], &bytes[float_bytes(at)], float_bytes(layout.extent.f));
    for (Index f = 0; as_bits && f < layout.extent.f; ++f)
      values[packed + f] = static_cast<float>(std::to_integer<unsigned>(bytes[(at + f) / 8]) >> f % 8 & 1U);
  });
  return values;
}

void Executor::write(const Operand& operand, std::span<const float> values, bool as_bits) {
  const Layout& layout = operand.layout;
  if (layout.extent.count() == 0) return;
  if (!as_bits && layout.is_nhwc()) {
    backend_.upload(address(*operand.buffer) + float_bytes(layout.offset), values.data(), layout.bytes());
    return backend_.finish();
  }
  std::vector<std::byte> bytes = bytes_of(*operand.buffer);
  for_each_stored_cell(layout, [&](Index at, Index packed) {
    if (!as_bits) std::memcpy(&bytes[float_bytes(at)], &values[packed], float_bytes(layout.extent.f));
    for (Index f = 0; as_bits && f < layout.extent.f; ++f) {
      const std::byte bit = std::byte{1} << f % 8;
      std::byte& byte = bytes[(at + f) / 8];
      byte = values[packed + f] != 0 ? byte | bit : byte & ~bit;
    }
  });
  upload(*operand.buffer, bytes.data(), std::ssize(bytes));
}

Binding Executor::bind(const Task& task, const Kernel& kernel) {
  Binding binding;
  const auto base = [this](const Operand& operand) { return operand.buffer ? address(*operand.buffer) : nullptr; };
  for (const Operand& operand : task.inputs) binding.inputs.push_back({base(operand), operand.layout});
  for (const Operand& operand : task.outputs) binding.outputs.push_back({base(operand), operand.layout});
  binding.scratch = scratch_.get();
  if (kernel.packed_bytes > 0) binding.packed = packed_weights_.emplace_back(allocate(kernel.packed_bytes)).get();
  binding.clock = reinterpret_cast<const Clock*>(address(program_.plan.clocks)) +
                  static_cast<Index>(task.draw_schedule) * program_.plan.tick.clock_stride;
  if (task.delivers && !task.is_rim && !task.when.on_save)
    binding.tally = reinterpret_cast<MethodTally*>(address(program_.plan.tallies)) + *task.delivers;
  return binding;
}

std::vector<Executor::Stretch> Executor::calls_of(Range steps, bool may_be_saved) const {
  const Plan& plan = program_.plan;
  std::vector<Stretch> stretches;
  const auto add_calls = [&](std::size_t index, Range own) {
    const Task& task = plan.tasks[index];
    const Index together = program_.kernels[index].takes_blocks && task.when.period == 1 ? own.size() : 1;
    for (Index step = own.begin; step < own.end; step += together) {
      if (!is_due(task.when, step) && !(task.when.on_save && may_be_saved && step + 1 == steps.end)) continue;
      if (stretches.empty() || needs_host(task.op) || is_on_host(stretches.back())) stretches.emplace_back();
      stretches.back().push_back({index, step - steps.begin, together, may_be_saved && step + together == steps.end});
    }
  };
  for (const Stage& stage : plan.stages) {
    const Index stride = stage.blocked ? steps.size() : 1;
    for (Index first = steps.begin; first < steps.end; first += stride) {
      for (std::size_t i = stage.begin; i < stage.end; ++i) add_calls(i, {first, first + stride});
    }
  }
  return stretches;
}

void Executor::queue_block(Range steps, bool may_be_saved) {
  if (launching_ == Launching::timed) {
    times_.steps += steps.size();
    time_block(steps, may_be_saved);
    return;
  }
  Pattern pattern{may_be_saved};
  for (Index step = steps.begin; step < steps.end; ++step) {
    for (const Schedule& schedule : schedules_) pattern.push_back(is_due(schedule, step));
  }
  if (launching_ == Launching::sampled && sample_block(pattern, steps, may_be_saved)) return;
  auto graph = graphs_.find(pattern);
  if (launching_ == Launching::one_by_one || graph == graphs_.end()) {
    const bool records = launching_ != Launching::one_by_one && graphs_.size() < most_graphs;
    std::vector<Backend::Action> actions;
    for (const Stretch& stretch : calls_of(steps, may_be_saved)) {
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

// It goes by counts alone, so all ranks time the same blocks.
bool Executor::sample_block(const Pattern& pattern, Range steps, bool may_be_saved) {
  if (samples_.size() == most_graphs && !samples_.contains(pattern)) return false;
  Sample& sample = samples_[pattern];
  ++sample.blocks;
  times_.steps += steps.size();
  if (sample.untimed < sample.gap) {
    ++sample.untimed;
    return false;
  }
  add_seconds(times_.seconds, sample.seconds, std::exchange(sample.untimed, 0));
  sample.seconds = time_block(steps, may_be_saved);
  sample.gap = untimed_blocks_after(sample.blocks, backend_.device());
  return true;
}

TaskTimes Executor::task_times() const {
  TaskTimes times = times_;
  for (const auto& [pattern, sample] : samples_) add_seconds(times.seconds, sample.seconds, sample.untimed);
  return times;
}

std::vector<double> Executor::time_block(Range steps, bool may_be_saved) {
  std::vector<double> seconds(program_.plan.tasks.size());
  for (const Stretch& stretch : calls_of(steps, may_be_saved)) time_stretch(stretch, seconds);
  add_seconds(times_.seconds, seconds, 1);
  times_.timed_steps += steps.size();
  return seconds;
}

void Executor::time_stretch(const Stretch& stretch, std::vector<double>& seconds) {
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
  const Task& task = program_.plan.tasks[call.task];
  backend_.within_range(task.owner != nullptr ? task.owner->name.c_str() : "clock", [&] {
    if (needs_host(task.op)) return transport_.run(task, address(*task.outputs[0].buffer), call.steps);
    Binding binding = bindings_[call.task].at_step(call.offset);
    binding.steps = call.steps;
    binding.may_be_saved = call.may_be_saved;
    program_.kernels[call.task].launch(binding);
    for (const Operand& output : task.outputs) {
      if (task.changes_weights && output.buffer) repack(*output.buffer);
    }
  });
}

}  // namespace gsyn
