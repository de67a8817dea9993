#include "compiler/passes/task_list.hpp"

#include <utility>

#include "compiler/graph/exchange.hpp"
#include "compute/ops/traits.hpp"

namespace gsyn {
namespace {

Task into(Task task, const Operand& channel, float beta) {
  if (!task.outputs[0].port) return task;
  task.outputs[0] = channel;
  if (task.blend.beta == 0) task.blend.beta = beta;
  return task;
}

// The task for activity that is stored as the edge has it.
Task reading(Task task, const Edge& edge, const ValueType& type) {
  const auto on_packed = traits_of(task.op).on_packed;
  if (is_packed(edge.storage) && on_packed) {
    task.op = on_packed(type);
    return task;
  }
  task.storage = edge.storage;
  if (is_packed(edge.storage)) task.blend.alpha *= type.unit;
  return task;
}

Task piece_of(Task task, const Sliding& sliding, const Cells& outputs) {
  Layout& in = task.inputs[0].layout;
  Cells inputs;
  Spatial padding{};
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const Sliding::Cut cut = sliding.cut(axis, outputs[axis], in.extent.space()[axis]).value();
    inputs[axis] = cut.inputs;
    padding[axis] = cut.padding;
  }
  task.op = with_padding(task.op, padding);
  in = in.crop_space(corner_of(inputs), space_of(inputs));
  task.outputs[0].layout = task.outputs[0].layout.crop_space(corner_of(outputs), space_of(outputs));
  return task;
}

// The interior, and then the sides of the rim.
Tasks pieces_of(const Task& task, const Cells& interior) {
  const Sliding sliding = Sliding::of(task.op).value();
  Tasks pieces{piece_of(task, sliding, interior)};
  const Dims& extent = task.outputs[0].layout.extent;
  Cells rest{{{0, extent.z}, {0, extent.y}, {0, extent.x}}};
  for (int axis = 0; axis < spatial_axes; ++axis) {
    for (const Range side : {Range{0, interior[axis].begin}, Range{interior[axis].end, extent.space()[axis]}}) {
      if (side.size() == 0) continue;
      rest[axis] = side;
      pieces.emplace_back(piece_of(task, sliding, rest)).is_rim = true;
    }
    rest[axis] = interior[axis];
  }
  return pieces;
}

}  // namespace

Task TaskList::located(Task task) const {
  for (auto* operands : {&task.inputs, &task.outputs}) {
    for (Operand& operand : *operands) operand = graph_.locate(operand);
  }
  return task;
}

void TaskList::add(Task task) {
  task = located(std::move(task));
  for (const Pending& pending : std::exchange(under_way_, {})) {
    const auto touched = [&pending](const Operand& operand) { return pending.touches(operand); };
    if (std::ranges::any_of(task.inputs, touched) || std::ranges::any_of(task.outputs, touched)) {
      end(pending);
    } else {
      under_way_.push_back(pending);
    }
  }
  graph_.tasks.push_back(std::move(task));
}

void TaskList::add(const Tasks& tasks) {
  for (const Task& task : tasks) add(task);
}

void TaskList::add_meanwhile(Task task) { graph_.tasks.push_back(located(std::move(task))); }

void TaskList::deliver(const Deliver& deliver, const Operand& channel, float beta, const Schedule& when) {
  const auto own = [&](const Task& task) {
    return on_behalf(*deliver.owner, {into(task, channel, beta)}, when).front();
  };
  for (const Task& task : deliver.before) add(own(task));
  const Edge& edge = graph_.edges[deliver.edge];
  const Task whole = located(own(deliver.task));
  // While the halo is on its way, the interior is computed. The rim follows.
  const bool overlaps = deliver.interior && is_under_way(whole.inputs[0]);
  for (const Task& piece : overlaps ? pieces_of(whole, *deliver.interior) : Tasks{whole}) {
    Task task = reading(piece, edge, graph_.streams[edge.stream].type);
    overlaps && !piece.is_rim ? add_meanwhile(std::move(task)) : add(std::move(task));
  }
  for (const Task& task : deliver.after) add(own(task));
}

void TaskList::start_exchange(const Store& store, const Schedule& when) {
  add(on_behalf(*graph_.streams[store.stream].owner, sending(*store.wire, store.values, store.packed), when));
  under_way_.push_back({&store, when});
}

bool TaskList::is_under_way(const Operand& store) const {
  return std::ranges::any_of(under_way_, [&store](const Pending& pending) {
    return pending.touches(store) && !pending.store->wire->exchange->receives.empty();
  });
}

void TaskList::end_exchanges() {
  for (const Pending& pending : std::exchange(under_way_, {})) end(pending);
}

void TaskList::end(const Pending& pending) {
  const Store& store = *pending.store;
  const WireBuffers& wire = *store.wire;
  Tasks tasks = awaiting(wire);
  if (const Range entries{wire.exchange->sent.end, wire.exchange->received.end}; entries.size() > 0)
    tasks.push_back({UnpackCells{wire.wire, entries}, {wire.buffer, wire.unpacked}, {store.values, store.packed}});
  for (const Task& task : on_behalf(*graph_.streams[store.stream].owner, tasks, pending.when)) add_meanwhile(task);
}

}  // namespace gsyn
