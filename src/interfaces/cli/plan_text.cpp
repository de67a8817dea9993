#include "interfaces/cli/plan_text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "compute/ops/circuit.hpp"
#include "compute/ops/routes.hpp"

namespace gsyn {
namespace {

std::string pace_text(const Schedule& when, Index frames) {
  if (when.on_save && when.period == most_steps) return "when needed";
  if (when.period == most_steps) return when.phase + 1 == most_steps ? "never" : "once";
  return when.period > 1 ? fmt::format("once in {}", when.period) : std::to_string(frames);
}

// A trailing reconstruction has a schedule for each of its readers.
std::string further_paces(const Graph& graph, const Stage& stage, ScanId scan) {
  std::string text;
  for (const ScanId code : stage.scans) {
    const std::optional<CodingGroup>& group = graph.scans[code].coding;
    if (!group || group->reconstruction != scan) continue;
    for (const Schedule& when : group->further_reconstructions) text += ", " + pace_text(when, 1);
  }
  return text;
}

std::string joined(const std::vector<const Part*>& parts) {
  std::string text;
  for (const Part* part : parts) text += (text.empty() ? "" : " + ") + part->name;
  return text;
}

// The names of all that a scan's kernel does, as "a_b + b + b_c + c".
std::string kernel_text(const Graph& graph, const Scan& scan) {
  std::vector<const Part*> parts;
  const auto add_with_post = [&](DeliverId i) {
    parts.insert(parts.end(), {graph.delivers[i].owner, graph.scans[graph.delivers[i].scan].owner});
  };
  if (scan.coding && scan.coding->op.loop) {
    std::ranges::for_each(std::span(scan.coding->delivers).subspan(scan.coding->trails ? 1 : 0), add_with_post);
    return joined(parts);
  }
  if (scan.circuit) {
    const CircuitGroup& circuit = graph.circuits[*scan.circuit];
    for (const ScanId i : circuit.scans) parts.push_back(graph.scans[i].owner);
    const std::string connections = circuit.delivers.size() == 1
                                        ? graph.delivers[circuit.delivers[0]].owner->name
                                        : fmt::format("{} sparse connections", circuit.delivers.size());
    return fmt::format("{} + {}, as a circuit in rounds of {}", connections, joined(parts),
                       circuit.circuit->round_steps);
  }
  for (const DeliverId i : scan.incoming) {
    if (graph.delivers[i].is_fused) parts.push_back(graph.delivers[i].owner);
  }
  parts.push_back(scan.owner);
  if (scan.pooling) add_with_post(*scan.pooling);
  return joined(parts);
}

// The work that a pass has moved after the tasks were written.
void add_joining_rows(const Graph& graph, const Stage& stage, const std::string& number, std::vector<Row>& rows) {
  for (const Task& task : std::span(graph.tasks).subspan(stage.tasks.begin, stage.tasks.size())) {
    if (task.joins.size() < (task.delivers ? 1 : 2)) continue;
    const std::string lead =
        task.delivers ? "the kernel of " + task.owner->name + " also sums for " : "one kernel for ";
    rows.push_back({number, pace_text(task.when, 1), lead + joined(task.joins)});
  }
}

}  // namespace

std::string store_text(const Graph& graph, ScanId layer) {
  const Store& store = graph.stores[layer];
  const std::string packed = graph.streams[layer].type.packing() == Storage::bits ? "bits" : "counts";
  if (store.keeps_packed) return store.keeps_values ? "floats, " + packed : packed;
  return store.keeps_values ? "floats" : "nothing";
}

std::vector<Row> schedule_rows(const Model& model, const Graph& graph) {
  std::vector<Row> rows{{"stage", "steps at a time", "work (+ joins what is fused)"}};
  std::multimap<std::size_t, const Connection*> learners;
  for (const Connection& c : model.connections) {
    if (c.learning) learners.emplace(graph.scans[c.post].stage, &c);
  }
  Index shown = 0;
  for (std::size_t s = 0; s < graph.stages.size(); ++s) {
    const Stage& stage = graph.stages[s];
    if (stage.scans.empty() && stage.hoisted.empty()) continue;
    const std::string number = std::to_string(++shown);
    for (const DeliverId id : stage.hoisted)
      rows.push_back({number, std::to_string(stage.block_steps), graph.delivers[id].owner->name});
    std::vector<ScanId> scans = stage.scans;
    if (!stage.is_blocked) std::ranges::stable_sort(scans, {}, [&graph](ScanId i) { return graph.scans[i].phase; });
    for (const ScanId i : scans) {
      const Scan& scan = graph.scans[i];
      const std::string pace = pace_text(scan.when, stage.block_steps) + further_paces(graph, stage, i);
      for (const DeliverId id : scan.incoming) {
        const Deliver& deliver = graph.delivers[id];
        if (!deliver.is_fused && !graph.is_hoisted(deliver))
          rows.push_back(
              {number, deliver.period > 1 ? fmt::format("once in {}", deliver.period) : pace, deliver.owner->name});
      }
      if (!scan.fused_into && (!scan.circuit || graph.circuits[*scan.circuit].scans.back() == i))
        rows.push_back({number, pace, kernel_text(graph, scan)});
    }
    for (auto [learner, end] = learners.equal_range(s); learner != end; ++learner)
      rows.push_back({number, pace_text(learner->second->learning->changes, 1), learner->second->name + " learns"});
    add_joining_rows(graph, stage, number, rows);
  }
  return rows;
}

std::string remarks_text(const Graph& graph) {
  std::vector<Remark> remarks = graph.remarks;
  std::ranges::stable_sort(remarks, {}, &Remark::scan);
  std::string text;
  for (const Remark& remark : remarks)
    text += fmt::format("{}: {}\n", graph.scans[remark.scan].owner->name, remark.text);
  return text.empty() ? "" : "\nWhat keeps layers from the fastest way:\n" + text;
}

std::string event_share_text(const Job& job, const RunResult& result, std::size_t connection) {
  const Graph& graph = job.program.graph;
  const std::optional<DeliverId> id = graph.connections[connection].deliver;
  if (!id || graph.delivers[*id].in_coding || !graph.scans[graph.delivers[*id].scan].is_counted()) return "";
  const double share = event_share(job, result, connection);
  return share > 0 || job.program.routes[connection].ends_with(events_route) ? fmt::format("{:.0f}%", 100 * share) : "";
}

}  // namespace gsyn
