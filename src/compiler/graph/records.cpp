#include "compiler/graph/records.hpp"

#include <utility>

#include "compute/ops/measure.hpp"

namespace gsyn {

Tasks record_tasks(const Graph& graph, const Record& record, Operand source, bool is_initial) {
  if (record.queue && !record.shard.is_owner) return {};
  Tasks tasks;
  const auto add = [&](Task task, const Schedule& when) {
    append(tasks, on_behalf(*record.owner, {std::move(task)}, when));
  };
  if (record.sums.buffer) {
    add({Fill{0}, {}, {record.sums}}, Schedule::first_of(record.when.period));
    add({Accumulate{}, {std::exchange(source, record.sums)}, {record.sums}}, {});
  }
  if (std::optional<Task> reduction = record.reduction) {
    reduction->inputs[0] = std::exchange(source, reduction->outputs[0]);
    add(*reduction, record.when);
  }
  if (record.queue) {
    const Queue& queue = graph.taps[*record.queue];
    add({is_initial ? AnyOp(Copy{}) : RingWrite{queue.ring()}, {source}, {queue.first_slot}}, record.when);
  } else {
    add({Copy{}, {source}, {record.target}}, record.when);
  }
  return tasks;
}

}  // namespace gsyn
