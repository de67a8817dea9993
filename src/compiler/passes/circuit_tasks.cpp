#include "compiler/passes/circuit_tasks.hpp"

#include "compiler/graph/exchange.hpp"
#include "compiler/graph/updates.hpp"
#include "compiler/passes/store_tasks.hpp"
#include "compute/ops/circuit.hpp"

namespace gsyn {
namespace {

Task task_of(const Graph& graph, const CircuitGroup& group, AnyOp op) {
  const Scan& first = graph.scans[group.scans[0]];
  return {.op = std::move(op),
          .inputs = {},
          .outputs = group.operands,
          .owner = first.owner,
          .draw_schedule = first.draw_schedule};
}

Task steps_task(const Graph& graph, const CircuitGroup& group, Range members) {
  Task task = task_of(graph, group, CircuitSteps{group.circuit, members, !group.has_wire});
  for (Index m = members.begin; m < members.end; ++m) {
    const CircuitGroup::Member& member = group.members[m];
    if (member.edge) {
      task.inputs.push_back(Operand::of({Port::Kind::edge, *member.edge}, graph.streams[member.stream].extent));
      continue;
    }
    Task update = update_task(graph, member.stream);
    // The arrays of the layer's other ops are left out.
    update.inputs.resize(graph.scans[member.stream].channels.size() +
                         group.circuit->members[m].update->coefficients.size());
    append(task.inputs, update.inputs);
    append(task.outputs, update.outputs);
    append(task.outputs, graph.scans[member.stream].traces);
  }
  return task;
}

// Ranks share their spikes after each round.
void exchange(const Graph& graph, const CircuitGroup& group, Range members, TaskList& tasks) {
  if (members.size() == 0) return;
  tasks.add(steps_task(graph, group, members));
  tasks.add(on_behalf(*graph.scans[group.scans[0]].owner,
                      {message(GatherSpikes{group.circuit, members}, group.operands[Circuit::wire])}));
  tasks.add(task_of(graph, group, CircuitSpikes{group.circuit, members}));
}

}  // namespace

Task table_task(const Graph& graph, const CircuitGroup& group) {
  Task task = task_of(graph, group, CircuitTable{group.circuit});
  task.when = Schedule::never();
  task.inputs = {{graph.started, {}}};
  for (const DeliverId id : group.delivers) {
    const Operand& weights = graph.delivers[id].weights;
    task.inputs.push_back(graph.buffers[*weights.buffer].weights != nullptr ? weights : Operand{});
  }
  return task;
}

void step_circuit(const Graph& graph, const CircuitGroup& group, std::optional<Index> phase, TaskList& tasks) {
  Range members{0, std::ssize(group.members)};
  const auto is_other = [&](Index m) { return phase && group.members[m].phase != *phase; };
  while (is_other(members.begin)) ++members.begin;
  while (is_other(members.end - 1)) --members.end;
  Range populations = members;
  while (group.members[populations.end - 1].edge) --populations.end;
  if (group.has_wire) {
    exchange(graph, group, {populations.end, members.end}, tasks);
    exchange(graph, group, populations, tasks);
  } else {
    tasks.add(steps_task(graph, group, members));
  }
  for (Index m = populations.begin; m < populations.end; ++m)
    publish_store(graph, group.members[m].stream, true, false, tasks);
}

}  // namespace gsyn
