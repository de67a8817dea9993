#include "compiler/passes/scan_tasks.hpp"

#include <utility>

#include "compiler/graph/stores.hpp"
#include "compiler/graph/updates.hpp"
#include "compiler/passes/coding_tasks.hpp"
#include "compiler/passes/recurrences.hpp"
#include "compiler/passes/store_tasks.hpp"

namespace gsyn {
namespace {

Task counting_task(const Graph& graph, ScanId i, const Input* input) {
  const Scan& scan = graph.scans[i];
  std::vector<Operand> terms;
  if (input != nullptr) terms.push_back(spikes_of(graph, *input));
  std::vector<std::pair<DeliverId, Storage>> delivers;
  for (const DeliverId id : scan.incoming) {
    const Deliver& deliver = graph.delivers[id];
    delivers.emplace_back(id, graph.edges[deliver.edge].storage);
    terms.push_back(deliver.task.inputs[0]);
  }
  return {counting_op(graph, i, delivers), terms, {graph.stores[i].packed, scan.monitor}, {}, {}, scan.owner};
}

// What each element of the delivery's activity, as it is stored, counts for.
float gain_of(const Graph& graph, const Deliver& deliver) {
  const Edge& edge = graph.edges[deliver.edge];
  return static_cast<float>(deliver.scale() * (is_packed(edge.storage) ? graph.streams[edge.stream].type.unit : 1));
}

Task fused_task(const Graph& graph, ScanId i) {
  const Scan& scan = graph.scans[i];
  const ScanId updated = graph.neurons_of(i, scan.pooling);
  const Scan& neurons = graph.scans[updated];
  FusedUpdate op = fused_update_of(graph, i, scan.product, scan.pooling);
  Task task{{}, std::vector<Operand>(FusedUpdate::first_channel), std::vector<Operand>(FusedUpdate::first_state)};
  task.owner = scan.owner;
  task.draw_schedule = neurons.draw_schedule;
  if (restarts_itself(graph, updated)) task.restarts = neurons.restarts;
  if (scan.product) {
    const Deliver& deliver = graph.delivers[*scan.product];
    op.gain = gain_of(graph, deliver);
    task.inputs[FusedUpdate::source] = deliver.task.inputs[0];
    task.inputs[FusedUpdate::weights] = deliver.weights;
    task.inputs[FusedUpdate::bias] = deliver.bias;
    task.owner = deliver.owner;
    task.delivers = deliver.connection;
    task.storage = graph.edges[deliver.edge].storage;
  }
  if (scan.addend) {
    const Deliver& deliver = graph.delivers[*scan.addend];
    op.addend = {deliver.channel, gain_of(graph, deliver), graph.edges[deliver.edge].storage};
    task.inputs[FusedUpdate::added] = deliver.task.inputs[0];
  }
  const auto write = [&](ScanId stream, std::size_t first) {
    const Store& store = graph.stores[stream];
    task.outputs[first] = store.values;
    if (graph.streams[stream].type.packing() == Storage::bits) task.outputs[first + 1] = store.packed;
    task.outputs[first + 2] = graph.scans[stream].monitor;
  };
  write(i, FusedUpdate::activity);
  if (scan.pooling) write(graph.delivers[*scan.pooling].scan, FusedUpdate::pooled_activity);
  append(task.inputs, neurons.channels);
  if (op.channel_pooling) task.inputs[FusedUpdate::first_channel] = scan.channels[0];
  append(task.inputs, neurons.parameters);
  append(task.outputs, neurons.states);
  append(task.outputs, neurons.traces);
  task.op = scan.recurrence ? AnyOp(recurrent_update_of(graph, *scan.recurrence, op)) : op;
  return task;
}

}  // namespace

bool restarts_itself(const Graph& graph, ScanId scan) {
  return graph.is_blocked(scan) && graph.scans[scan].start_values;
}

void read_input(const Graph& graph, const Input& input, TaskList& tasks) {
  if (!input.queue) return tasks.add(input.tasks);
  const Scan& scan = graph.scans[input.scan];
  const Queue& feed = graph.feeds[*input.queue];
  Tasks reading{{RingRead{feed.ring()}, {feed.first_slot}, {feed.of_spikes ? input.spikes : scan.channels[0]}}};
  if (feed.of_spikes && !scan.counts_spikes)
    reading.push_back(
        {PoolPacked::unpacking(graph.streams[input.scan].type), {spikes_of(graph, input)}, {scan.channels[0]}});
  tasks.add(on_behalf(*scan.owner, reading, Schedule::holding(feed.when.period)));
}

void deliver_to(const Graph& graph, ScanId i, TaskList& tasks) {
  const Scan& scan = graph.scans[i];
  // The first delivery to a channel overwrites it, which saves clearing it.
  std::vector<float> betas(scan.channels.size(), 0);
  for (const DeliverId id : scan.incoming) {
    if (graph.is_hoisted(graph.delivers[id])) betas[graph.delivers[id].channel] = 1;
  }
  const auto deliver_all = [&](bool held, const std::vector<Operand>& targets) {
    for (const DeliverId id : scan.incoming) {
      const Deliver& deliver = graph.delivers[id];
      if (deliver.is_fused || graph.is_hoisted(deliver) || (deliver.period > 1) != held) continue;
      tasks.deliver(deliver, targets[deliver.channel], std::exchange(betas[deliver.channel], 1),
                    held ? Schedule::holding(deliver.period) : scan.when);
    }
  };
  deliver_all(true, scan.held_drives);
  for (std::size_t c = 0; c < scan.channels.size(); ++c) {
    const Operand& held = scan.held_drives[c];
    if (held.buffer && held.buffer != scan.channels[c].buffer)
      tasks.add({Copy{}, {held}, {scan.channels[c]}, {}, {}, scan.owner});
  }
  deliver_all(false, scan.channels);
}

void update(const Graph& graph, ScanId i, const Input* input, const Tasks& after, TaskList& tasks) {
  const Scan& scan = graph.scans[i];
  if (scan.coding) return step_code(graph, i, after, tasks);
  if (scan.counts_spikes) {
    tasks.add(counting_task(graph, i, input));
    return publish_store(graph, i, false, true, tasks);
  }
  tasks.add(scan.has_fused_update ? fused_task(graph, i) : update_task(graph, i));
  tasks.add(after);
  publish_store(graph, i, true, scan.has_fused_update && graph.streams[i].type.packing() == Storage::bits, tasks);
  if (scan.pooling) publish_store(graph, graph.delivers[*scan.pooling].scan, true, true, tasks);
}

}  // namespace gsyn
