// Each loop is a stage, and so is each scan outside one.

#include <fmt/core.h>

#include <map>

#include "compiler/passes/hoisting.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/recurrences.hpp"
#include "compute/ops/traits.hpp"
#include "core/components.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

using Sources = std::vector<std::vector<ScanId>>;

/// Scans that must be in one stage.
struct Group {
  std::vector<ScanId> scans;  ///< in the order of their edges, if it takes blocks
  Index block_steps = 1;
  std::string reason{};  ///< why those are fewer than a window's
};

class StageFormer {
 public:
  StageFormer(Graph& graph, const Target& target)
      : graph_(graph),
        target_(target),
        uses_(ScanUses::of(graph)),
        edges_to_(graph.scans.size()),
        sources_(edges_to_.size()) {
    for (const Edge& edge : graph.edges) {
      // Pooling within an update is no edge between kernels.
      if (edge.record || edge.in_circuit || graph.scans[edge.reader].fused_into) continue;
      edges_to_[edge.reader].push_back(&edge);
      sources_[edge.reader].push_back(graph.writer_of(edge.stream));
    }
    for (const Tie& tie : graph.ties) {
      join(tie.first, tie.second);
      ties_.emplace(tie.first, &tie);
    }
    for (const CircuitGroup& circuit : graph.circuits) {
      for (const ScanId i : circuit.scans) join(i, circuit.scans[0]);
    }
  }

  void form() {
    std::vector<Index> own_steps(graph_.scans.size());
    // A sparse code's steps are long, and its kernel gains more from storing no frames than a reader would from blocks.
    std::vector<bool> steps_with_code(graph_.scans.size());
    for (const Group& group : groups()) {
      const bool has_code =
          std::ranges::any_of(group.scans, [this](ScanId i) { return graph_.scans[i].is_sparse_code; });
      for (const ScanId i : group.scans) {
        own_steps[i] = group.block_steps;
        steps_with_code[i] = has_code && group.block_steps == 1;
      }
    }
    for (const std::vector<const Edge*>& edges : edges_to_) {
      for (const Edge* edge : edges) {
        const ScanId writer = graph_.writer_of(edge->stream);
        const bool both_take_blocks = own_steps[writer] > 1 && own_steps[edge->reader] > 1;
        if (steps_with_code[writer] || is_too_large_to_pass_on(*edge) ||
            (both_take_blocks && changes_within_a_window(edge->stream)))
          join(writer, edge->reader);
      }
    }
    records_of_.resize(graph_.scans.size());
    for (Record& record : graph_.records) records_of_[record.scan].push_back(&record);
    for (const Group& group : groups()) add_stage(group, own_steps);
    if (std::ranges::none_of(graph_.stages, &Stage::is_blocked)) graph_.windows = {};
  }

 private:
  void join(ScanId first, ScanId second) {
    sources_[first].push_back(second);
    sources_[second].push_back(first);
  }

  // Such a stream has one frame, which its readers must take before it changes.
  bool changes_within_a_window(ScanId stream) const {
    const Index period = graph_.streams[stream].period;
    return period > 1 && !graph_.windows.follow(period);
  }

  bool is_too_large_to_pass_on(const Edge& edge) const {
    const Stream& stream = graph_.streams[edge.stream];
    const bool has_one_frame = edge.lag == 0 && stream.period > 1 && !changes_within_a_window(edge.stream);
    return !can_pack(stream, target_) && !has_one_frame && is_large(graph_, edge.stream, target_);
  }

  std::vector<Group> groups() const {
    std::vector<Group> all;
    for (std::vector<ScanId>& members : ordered_components(sources_)) {
      if (graph_.scans[members.front()].fused_into) continue;
      Group& group = all.emplace_back(Group{std::move(members)});
      if (graph_.windows.steps == 1) continue;
      for (std::size_t i = 0; i < group.scans.size() && group.reason.empty(); ++i)
        group.reason = why_stepped(group.scans[i]);
      if (group.reason.empty()) block(group);
    }
    return all;
  }

  std::string why_stepped(ScanId i) const {
    const Scan& scan = graph_.scans[i];
    const std::string name = quote(scan.owner->name);
    if (const auto tie = ties_.find(i); tie != ties_.end()) return tie->second->reason;
    if (scan.when != Schedule{}) return name + " does not update on every step";
    if (scan.circuit) return "";
    if (!fits_fused_update(graph_, i, uses_[i], target_))
      return fmt::format("no kernel takes blocks of the {} neurons of {}", scan.owner->type, name);
    return "";
  }

  // The one that stands for all the scans of its kernel.
  ScanId lead_of(ScanId i) const {
    const std::optional<std::size_t> circuit = graph_.scans[i].circuit;
    return circuit ? graph_.circuits[*circuit].scans[0] : graph_.writer_of(i);
  }

  // Only a circuit takes a long window at once, with copies as its other input. On tiles it takes one round.
  Index longest_block(const Group& group) const {
    Index steps = graph_.windows.steps;
    const auto is_light = [this](DeliverId id) {
      return graph_.delivers[id].is_fused || traits_of(graph_.delivers[id].task.op).copies();
    };
    for (const ScanId i : group.scans) {
      const Scan& scan = graph_.scans[i];
      if (!scan.circuit || !std::ranges::all_of(scan.incoming, is_light))
        steps = std::min(steps, Windows::longest_block);
      if (scan.circuit && graph_.coords.split.tiles() > 1)
        steps = std::min(steps, graph_.circuits[*scan.circuit].round_steps);
    }
    return steps;
  }

  // The edges that are shorter than a block must form no loop.
  void block(Group& group) const {
    std::map<ScanId, std::size_t> numbers;
    std::vector<ScanId> leads;
    for (const ScanId i : group.scans) {
      if (numbers.emplace(lead_of(i), numbers.size()).second) leads.push_back(lead_of(i));
    }
    for (Index steps = longest_block(group); steps > 1;) {
      Sources sources(numbers.size());
      const Edge* longest = nullptr;
      bool feeds_itself = false;
      for (const ScanId i : group.scans) {
        for (const Edge* edge : edges_to_[i]) {
          const auto writer = numbers.find(lead_of(edge->stream));
          if (writer == numbers.end() || edge->lag >= steps || closes_within_kernel(graph_, *edge, steps)) continue;
          sources[numbers.at(lead_of(i))].push_back(writer->second);
          feeds_itself |= writer->first == lead_of(i);
          if (longest == nullptr || edge->lag > longest->lag) longest = edge;
        }
      }
      const Sources order = ordered_components(sources);
      if (longest == nullptr || (order.size() == sources.size() && !feeds_itself)) {
        std::vector<ScanId> ordered;
        for (const std::vector<std::size_t>& alone : order) {
          const ScanId lead = leads[alone.front()];
          append(ordered,
                 graph_.scans[lead].circuit ? graph_.circuits[*graph_.scans[lead].circuit].scans : std::vector{lead});
        }
        group.scans = std::move(ordered);
        group.block_steps = steps;
        return;
      }
      steps = longest->lag;
      group.reason = fmt::format("{} closes a loop with a lag of {}; a longer delay there allows as many steps",
                                 quote(longest->owner->name), steps);
    }
  }

  void add_hoisted_stage(const std::vector<DeliverId>& hoisted) {
    if (hoisted.empty()) return;
    for (const DeliverId id : hoisted) graph_.edges[graph_.delivers[id].edge].hoisted_to = graph_.stages.size();
    graph_.stages.push_back({{}, true, std::min(graph_.windows.steps, Windows::longest_block), {}, hoisted});
  }

  void add_stage(const Group& group, const std::vector<Index>& own_steps) {
    std::vector<Stage>& stages = graph_.stages;
    const bool is_blocked = group.block_steps > 1;
    if (!is_blocked) add_hoisted_stage(hoistable_deliveries(graph_, target_, uses_, group.scans));
    if (is_blocked || stages.empty() || stages.back().is_blocked) stages.push_back({{}, is_blocked, group.block_steps});
    const std::size_t stage = stages.size() - 1;
    std::vector<ScanId> members;
    for (const ScanId i : group.scans) {
      members.push_back(i);
      if (const auto pooling = graph_.scans[i].pooling) members.push_back(graph_.delivers[*pooling].scan);
      if (group.reason.empty()) continue;
      const std::string pace =
          is_blocked ? fmt::format("at most {} steps at a time", group.block_steps) : "step by step";
      const char* joined = own_steps[i] > group.block_steps ? " with the layers that share its frames, as" : ", as";
      graph_.remark(i, fmt::format("It goes {}{} {}.", pace, joined, group.reason));
    }
    append(stages[stage].scans, members);
    for (const ScanId i : members) {
      graph_.scans[i].stage = stage;
      for (Record* record : records_of_[i]) record->stage = stage_of(*record, stage);
    }
  }

  // In a stage of its own, a record neither shortens the blocks of its scan nor makes that write floats.
  std::size_t stage_of(const Record& record, std::size_t scans_stage) {
    if (!record.edge || !graph_.stages[scans_stage].is_blocked || changes_within_a_window(record.scan) ||
        is_too_large_to_pass_on(graph_.edges[*record.edge]))
      return scans_stage;
    const bool takes_every_step = graph_.edges[*record.edge].when.period == 1;
    graph_.stages.push_back({{}, true, takes_every_step ? graph_.windows.steps : 1});
    return graph_.stages.size() - 1;
  }

  Graph& graph_;
  const Target& target_;
  std::vector<ScanUses> uses_;
  std::vector<std::vector<const Edge*>> edges_to_;
  Sources sources_;
  std::map<ScanId, const Tie*> ties_;
  std::vector<std::vector<Record*>> records_of_;
};

}  // namespace

void form_stages(Graph& graph, const Target& target) { StageFormer(graph, target).form(); }

}  // namespace gsyn
