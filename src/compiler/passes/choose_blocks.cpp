#include <fmt/format.h>

#include "compiler/passes/passes.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

// A state that is recorded more often is written out on every step, and does not end the block.
constexpr Index shortest_block_for_a_record = 4;

void cut(Graph& graph, std::size_t stage, Index period) {
  if (period > 1 && !graph.windows.follow(period)) graph.stages[stage].cuts.insert(period);
}

// What stays for a period has one frame, and so has a sum over one.
void find_cuts(Graph& graph) {
  for (ScanId i = 0; i < graph.scans.size(); ++i) {
    Scan& scan = graph.scans[i];
    scan.traces_state.resize(scan.states.size());
    cut(graph, scan.stage, graph.streams[i].period);
    if (scan.start_values && !scan.circuit) continue;
    for (const Index period : scan.restarts.periods()) graph.stages[scan.stage].cuts.insert(period);
  }
  for (const Deliver& deliver : graph.delivers) cut(graph, graph.scans[deliver.scan].stage, deliver.period);
  for (const Record& record : graph.records) {
    if (record.sums.buffer) graph.stages[record.stage].cuts.insert(record.when.period);
    const std::optional<Port>& port = record.source.port;
    if (!port || port->kind != Port::Kind::state || !graph.is_blocked(record.scan)) continue;
    if (const Index period = record.sums.buffer ? 1 : record.when.grid(); period >= shortest_block_for_a_record) {
      cut(graph, record.stage, period);
      if (period < graph.stages[record.stage].block_steps)
        graph.remark(record.scan, fmt::format("{} ends its blocks every {} steps, to record a state. A rarer probe "
                                              "allows longer blocks.",
                                              quote(record.owner->name), period));
    } else {
      graph.scans[record.scan].traces_state[port->index] = true;
    }
  }
}

/// What a stage keeps as floats for each step of a block.
struct Floats {
  double bytes = 0;
  std::vector<std::string> contents;
};

void add_scan(const Graph& graph, const Target& target, ScanId i, const ScanUses& uses, Floats& floats) {
  const Scan& scan = graph.scans[i];
  std::set<std::size_t> channels;
  if (uses.input && !scan.counts_spikes && graph.streams[i].period == 1) channels.insert(0);
  Index partial_sums = 0;
  for (const DeliverId id : scan.incoming) {
    const Deliver& deliver = graph.delivers[id];
    if (deliver.is_fused || deliver.period > 1 || graph.is_hoisted(deliver)) continue;
    channels.insert(deliver.channel);
    // Its kernel may need as much again.
    partial_sums = std::max<Index>(partial_sums, (deliver.weights.buffer ? 1 : 0) + (deliver.has_partial_sums ? 1 : 0));
  }
  const Index traces = std::ranges::count(scan.traces_state, true);
  floats.bytes += static_cast<double>(std::ssize(channels) + partial_sums + traces) * target.frame_bytes(i);
  if (!channels.empty()) floats.contents.push_back("the input of " + quote(scan.owner->name));
  if (traces > 0) floats.contents.push_back("the recorded state of " + quote(scan.owner->name));
}

std::vector<Floats> floats_of_stages(const Graph& graph, const Target& target) {
  const std::vector<ScanUses> uses = ScanUses::of(graph);
  std::vector<Floats> all(graph.stages.size());
  for (ScanId i = 0; i < graph.scans.size(); ++i) add_scan(graph, target, i, uses[i], all[graph.scans[i].stage]);
  for (const Store& store : graph.stores) {
    const Stream& stream = graph.streams[store.stream];
    const bool has_one_frame = store.origin == Store::Origin::scan && stream.period > 1;
    if (!store.keeps_values || store.values_by_window || has_one_frame) continue;
    all[store.stage].bytes += target.frame_bytes(store.stream);
    all[store.stage].contents.push_back("the activity of " + quote(stream.owner->name));
  }
  return all;
}

std::string explanation(const Floats& floats, Index steps) {
  constexpr std::size_t most_named = 3;
  const std::span named(floats.contents.data(), std::min(floats.contents.size(), most_named));
  return fmt::format("It goes {}, as its stage keeps {} of floats for each step: {}{}. A smaller batch keeps less.",
                     steps == 1 ? "step by step" : fmt::format("{} steps at a time", steps), format_size(floats.bytes),
                     fmt::join(named, ", "), named.size() < floats.contents.size() ? " and more" : "");
}

}  // namespace

void choose_blocks(Graph& graph, const Target& target) {
  find_cuts(graph);
  const std::vector<Floats> floats = floats_of_stages(graph, target);
  for (std::size_t i = 0; i < graph.stages.size(); ++i) {
    Stage& stage = graph.stages[i];
    if (!stage.is_blocked) stage.cuts.clear();
    if (!stage.cuts.empty()) stage.block_steps = std::min(stage.block_steps, *stage.cuts.begin());
    const Index longest = stage.block_steps;
    while (stage.block_steps > 1 && static_cast<double>(stage.block_steps) * floats[i].bytes > target.block_budget())
      stage.block_steps = ceil_div(stage.block_steps, 2);
    for (const ScanId scan : stage.scans) {
      if (stage.block_steps < longest && !graph.scans[scan].fused_into)
        graph.remark(scan, explanation(floats[i], stage.block_steps));
    }
  }
}

}  // namespace gsyn
