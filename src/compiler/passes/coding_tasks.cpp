#include "compiler/passes/coding_tasks.hpp"

#include "compiler/graph/updates.hpp"
#include "compiler/passes/store_tasks.hpp"

namespace gsyn {
namespace {

// The delivery from the code to a trailing reconstruction, into another array.
Task reconstructing(const Graph& graph, const CodingGroup& loop, const Operand& result, Blend blend) {
  Task task = graph.delivers[loop.delivers[0]].task;
  task.outputs = {result};
  task.blend = blend;
  task.is_rim = true;
  return task;
}

// The step reconstructs for itself. On the first step and after the weights have changed, that is not what the
// trailing scan holds, so the error gets the difference.
void correct_reconstruction(const Graph& graph, const CodingGroup& loop, TaskList& tasks) {
  const std::optional<Schedule>& changes = graph.delivers[loop.delivers[0]].weights_change;
  const Deliver& last = graph.delivers[loop.delivers[1]];
  const Operand& channel = graph.scans[loop.error].channels[last.channel];
  std::vector<Schedule> corrections;
  if (changes) corrections.push_back(shifted(*changes, 1));
  if (!changes || !corrections[0].due(0)) corrections.push_back(Schedule::once(0));
  for (const Schedule& when : corrections)
    tasks.add(on_behalf(*last.owner, {{Fill{0}, {}, {channel}}}, shifted(when, 1)));
  const Tasks difference{{Copy{}, {last.task.inputs[0]}, {channel}, {last.scale(), 0}},
                         reconstructing(graph, loop, channel, {-last.scale(), 1})};
  for (const Schedule& when : corrections) tasks.add(on_behalf(*last.owner, difference, when));
}

void reconstruct_further(const Graph& graph, const CodingGroup& loop, TaskList& tasks) {
  for (const Schedule& when : loop.further_reconstructions) {
    const Scan& scan = graph.scans[*loop.reconstruction];
    const Task deliver = reconstructing(graph, loop, scan.channels[0], Blend::overwrite());
    tasks.add(on_behalf(*scan.owner, {deliver, update_task(graph, *loop.reconstruction)}, when));
  }
}

}  // namespace

void step_code(const Graph& graph, ScanId code, const Tasks& after, TaskList& tasks) {
  const Scan& scan = graph.scans[code];
  const CodingGroup& group = *scan.coding;
  const Deliver& forward = graph.delivers[group.delivers.back()];
  Task task{group.op, {}, {}, {}, {}, forward.owner, forward.connection};
  std::vector members{code};
  if (group.op.loop) {
    task.inputs = {forward.weights};
    append(task.inputs, graph.scans[group.error].channels);
    task.restarts.add(scan.sample_steps);
    members.push_back(group.error);
    if (group.reconstruction && !group.trails) members.push_back(*group.reconstruction);
  } else {
    for (const DeliverId id : group.delivers)
      append(task.inputs, {graph.delivers[id].weights, graph.delivers[id].task.inputs[0], {}});
  }
  append(task.inputs, scan.channels);
  append(task.inputs, scan.parameters);
  for (const ScanId member : members) append(task.outputs, {graph.stores[member].values, graph.scans[member].monitor});
  task.outputs.resize(CodingStep::first_state);
  append(task.outputs, scan.states);
  if (group.trails) correct_reconstruction(graph, group, tasks);
  tasks.add(task);
  tasks.add(after);
  for (const ScanId member : members) publish_store(graph, member, true, false, tasks);
  reconstruct_further(graph, group, tasks);
}

}  // namespace gsyn
