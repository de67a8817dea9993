#include "compiler/training/unrolling.hpp"

#include "compute/ops/traits.hpp"

namespace gsyn {
namespace {

// As few as possible, and nearly equal.
Index even_block(Index steps) { return ceil_div(steps, ceil_div(steps, UpdateGradient::longest_block)); }

bool are_alike(const std::vector<Operand>& first, const std::vector<Operand>& second) {
  const auto form = [](const Operand& operand) {
    Layout layout = operand.layout;
    if (layout.frame > 0) layout.offset = floor_mod(layout.offset, layout.frame);
    return std::pair(layout, operand.buffer.has_value());
  };
  return std::ranges::equal(first, second, {}, form, form);
}

template <class Visit>
void for_each_operand(Task& task, const Visit& visit) {
  std::ranges::for_each(task.inputs, visit);
  std::ranges::for_each(task.outputs, visit);
}

Index largest_frame(const Task& task) { return std::max(task.inputs[0].layout.frame, task.outputs[0].layout.frame); }

}  // namespace

Unrolling::Unrolling(Graph& whole, const Target& device)
    : graph(whole),
      target(device),
      training(*whole.training),
      sample{0, training.sample_steps()},
      block_steps(even_block(training.truncation > 0 ? std::min(training.truncation, sample.end) : sample.end)),
      scans(whole.scans.size()) {}

void Unrolling::add(const Task& task, Range steps, std::optional<Role> role) {
  for (Index first = steps.begin; first < steps.end; first += block_steps)
    add_whole(task, {first, std::min(first + block_steps, steps.end)}, role);
}

void Unrolling::add_whole(Task task, Range steps, std::optional<Role> role) {
  Task& added = graph.tasks.emplace_back(std::move(task));
  added.steps = steps;
  for_each_operand(added, [&steps](Operand& operand) { operand.layout = operand.layout.at_step(steps.begin); });
  if (!role) return;
  const auto [begin, end] = kernels_.equal_range({added.op.type(), *role});
  const auto same = std::find_if(begin, end, [&](const auto& known) {
    const Task& other = graph.tasks[known.second];
    return other.blend == added.blend && other.storage == added.storage && are_alike(other.inputs, added.inputs) &&
           are_alike(other.outputs, added.outputs);
  });
  if (same != end) added.kernel_of = same->second;
  if (same == end) kernels_.emplace(std::pair(added.op.type(), *role), graph.tasks.size() - 1);
}

std::optional<Task> Unrolling::as_batch(Task task, Index steps) {
  bool allows = !is_packed(task.storage) && task.inputs[0].layout.frame != 0;
  for_each_operand(task, [&allows, steps](Operand& operand) {
    Layout& layout = operand.layout;
    allows = allows && (layout.frame == 0 || layout.frame == layout.extent.n * layout.stride.n);
    if (layout.frame != 0) layout.extent.n *= steps;
  });
  return allows ? std::optional(std::move(task)) : std::nullopt;
}

void Unrolling::add_as_batch(const Task& task, Range steps, Role role) {
  if (!as_batch(task, 1)) return add(task, steps, role);
  for (const Range stretch : stretches_in(steps, largest_frame(task)))
    add(as_batch(task, stretch.size()).value(), {stretch.begin, stretch.begin + 1}, role);
}

Operand Unrolling::temporary(const Dims& extent, std::optional<Range> steps, const Part& owner) {
  Layout layout = Layout::nhwc(extent);
  const Index frame = round_up(extent.count(), Layout::vector_bytes / float_bytes(1));
  if (steps) {
    layout.frame = frame;
    layout.offset = -steps->begin * frame;
  }
  const BufferId id = graph.buffers.add(float_bytes(frame), &owner);
  graph.buffers[id].frames = steps ? steps->size() : 1;
  graph.buffers[id].is_temporary = true;
  return {id, layout};
}

Storage Unrolling::storage_of(ScanId stream) const {
  const Stream& own = graph.streams[stream];
  if (graph.stores[stream].keeps_packed) return own.type.packing();
  return own.type == ValueType::spikes() && own.border.value == 0 ? Storage::spikes : Storage::real;
}

Operand Unrolling::stored(ScanId stream) const {
  const Store& store = graph.stores[stream];
  return store.keeps_packed ? store.packed : store.values;
}

Operand Unrolling::stored(const Path& path) const {
  const Operand& read = graph.delivers[path.deliver].task.inputs[path.is_second ? 1 : 0];
  const Operand part = stored(path.pre).crop(read.port->origin, read.layout.extent);
  return part.with(part.layout.at_step(-path.lag));
}

Operand Unrolling::as_floats(ScanId stream, const Operand& part, Range steps, bool allows_gaps) {
  const bool unpacks = graph.stores[stream].keeps_packed;
  if (!unpacks && (allows_gaps || part.layout.is_nhwc())) return part;
  const Part& owner = *graph.scans[stream].owner;
  const bool is_held = part.layout.frame == 0;
  Operand copy = temporary(part.layout.extent, is_held ? std::nullopt : std::optional(steps), owner);
  add({.op = unpacks ? AnyOp(PoolPacked::unpacking(graph.streams[stream].type)) : Copy{},
       .inputs = {part},
       .outputs = {copy},
       .owner = &owner},
      is_held ? Range{steps.begin, steps.begin + 1} : steps);
  return copy;
}

std::vector<Range> Unrolling::blocks_in(Range steps) const {
  std::vector<Range> blocks;
  for (Index first = steps.begin; first < steps.end; first = blocks.back().end) {
    const Index start = truncated(first);
    const Index end = training.truncation > 0 ? std::min(start + training.truncation, steps.end) : steps.end;
    blocks.push_back({first, std::min(start + round_up(first + 1 - start, block_steps), end)});
  }
  return blocks;
}

std::vector<Range> Unrolling::stretches_in(Range steps, Index frame) const {
  constexpr Index most_elements = Index{1} << 25;
  std::vector<Range> stretches;
  for (const Range block : blocks_in(steps)) {
    const bool goes_on = !stretches.empty() && truncated(block.begin) != block.begin &&
                         block.end - stretches.back().begin <= most_elements / std::max<Index>(frame, 1);
    goes_on ? void(stretches.back().end = block.end) : stretches.push_back(block);
  }
  return stretches;
}

std::vector<Range> Unrolling::chunks_of(const ScanGroup& group, Range block) {
  if (group.loop_steps == 0) return {block};
  std::vector<Range> chunks;
  for (Index first = block.begin; first < block.end; first += group.loop_steps)
    chunks.push_back({first, std::min(first + group.loop_steps, block.end)});
  return chunks;
}

Update Unrolling::update_of(ScanId scan) const { return traits_of(graph.scans[scan].update).update.value(); }

Operand Unrolling::gradient_of(const Operand& values) const {
  const auto found =
      std::ranges::find(graph.trained, values.buffer, [](const Trained& each) { return each.values.buffer; });
  return found != graph.trained.end() ? found->gradient : Operand{};
}

bool Unrolling::has_trained_parameters(ScanId scan) const {
  return std::ranges::any_of(graph.layers[scan].trained,
                             [this](const Operand& values) { return gradient_of(values).buffer.has_value(); });
}

bool Unrolling::has_kernel(const Task& task, Index steps) const {
  const Router& router = target.router();
  return router.route_of(task.op, signature_of(task, router.options().precision, steps)).has_value();
}

bool Unrolling::takes_statistics(const Deliver& deliver) const {
  return traits_of(deliver.task.op).batch_norm && gradient_of(deliver.task.inputs[BatchNorm::mean]).buffer;
}

Operand Unrolling::spare_monitor() {
  if (!spare_monitor_.buffer) spare_monitor_ = {graph.buffers.add(sizeof(Monitor)), {}};
  return spare_monitor_;
}

std::optional<Operand> with_steps_as_cells(const Operand& operand, Range steps) {
  Layout layout = operand.layout.at_step(steps.begin);
  if (layout.extent.z > 1 && layout.stride.z != layout.extent.y * layout.stride.y) return std::nullopt;
  layout.extent.y *= std::exchange(layout.extent.z, steps.size());
  layout.stride.z = std::exchange(layout.frame, 0);
  return operand.with(layout);
}

}  // namespace gsyn
