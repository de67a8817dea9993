// The spiking scans of a loop, or one outside any, become a circuit with the fixed sparse connections into them.

#include <fmt/core.h>

#include <map>

#include "compiler/passes/passes.hpp"
#include "compute/ops/circuit.hpp"
#include "compute/ops/routes.hpp"
#include "compute/ops/traits.hpp"
#include "core/components.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

// Of the neurons and steps of one round, which a list of spikes must have room for.
constexpr Index most_round_spikes = Index{1} << 22;

class CircuitFinder {
 public:
  CircuitFinder(Graph& graph, const Target& target) : graph_(graph), target_(target), uses_(ScanUses::of(graph)) {
    for (const Tie& tie : graph.ties) {
      if (tie.first < tie.second && graph.scans[tie.first].phase == graph.scans[tie.second].phase)
        read_earlier_.insert(tie.second);
    }
  }

  void find() {
    for (const std::vector<ScanId>& loop : loops()) {
      // Those with the same clock and the same restarts.
      std::map<std::pair<std::size_t, Index>, CircuitGroup> groups;
      for (const ScanId i : loop) {
        std::optional<Index> period;
        for (const DeliverId id : graph_.scans[i].incoming) {
          if (!is_projection(id, period)) continue;
          CircuitGroup& group = groups[{graph_.scans[i].draw_schedule, *period}];
          if (group.scans.empty() || group.scans.back() != i) group.scans.push_back(i);
          group.delivers.push_back(id);
          group.restart_period = *period;
        }
      }
      for (auto& [key, group] : groups) add(std::move(group));
    }
  }

 private:
  std::vector<std::vector<ScanId>> loops() const {
    std::vector<std::vector<ScanId>> sources(graph_.scans.size());
    for (const Edge& edge : graph_.edges) sources[edge.reader].push_back(edge.stream);
    for (const Tie& tie : graph_.ties) {
      sources[tie.first].push_back(tie.second);
      sources[tie.second].push_back(tie.first);
    }
    return ordered_components(sources);
  }

  // What keeps a sparse connection out of a circuit, or nothing.
  std::string obstacle(const Deliver& deliver, const OpTraits& traits, std::optional<Index> period) const {
    const Edge& edge = graph_.edges[deliver.edge];
    const Scan& post = graph_.scans[deliver.scan];
    const ScanUses& uses = uses_[deliver.scan];
    if (deliver.weights_change || deliver.follows_other_weights || traits.listed_synapses->short_term)
      return "its synapses change";
    if (traits.is_unreliable) return "it has a release";
    if (traits.listed_synapses->transposed || deliver.has_partial_sums)
      return "it is a transpose, or is not cut into tiles";
    if (graph_.type_of(edge).most != 1)
      return fmt::format("the activity of {} is not single spikes", quote(graph_.streams[edge.stream].owner->name));
    if (!post.fires || !traits_of(post.update).equations) return "the layer does not fire by equations";
    if (uses.names_a_channel()) return "a probe records a channel of the layer";
    if (!is_plain(post, uses) || graph_.has_initial_step)
      return "the layer has a mask, a drive of its own or an initial step";
    if (read_earlier_.contains(deliver.scan))
      return "an earlier layer of the same phase reads the layer without a connection";
    if (deliver.restarts.periods().size() > 1 || period.value_or(deliver.restarts.grid()) != deliver.restarts.grid())
      return "it restarts at other steps than the layer's other sparse connections";
    return "";
  }

  // `period` is that of the restarts of the scan's projections, once it has one.
  bool is_projection(DeliverId id, std::optional<Index>& period) {
    const Deliver& deliver = graph_.delivers[id];
    const OpTraits traits = traits_of(deliver.task.op);
    if (!traits.listed_synapses || !target_.router().may_absorb(deliver, events_route)) return false;
    const std::string reason = obstacle(deliver, traits, period);
    if (reason.empty()) period = deliver.restarts.grid();
    if (!reason.empty())
      graph_.remark(deliver.scan, fmt::format("{} is in no circuit, and takes launches of its own: {}.",
                                              quote(deliver.owner->name), reason));
    return reason.empty();
  }

  // It gives up where the ring would pass its limit. The sizes are those of the largest tile, so all ranks agree.
  void add(CircuitGroup group) {
    std::ranges::stable_sort(group.scans, {}, [this](ScanId i) { return graph_.scans[i].phase; });
    const std::set<ScanId> members(group.scans.begin(), group.scans.end());
    const auto padded = [this](ScanId i) {
      return round_up(target_.tile().streams[i].extent.per_sample(), CircuitMemory::word_bits);
    };
    std::set<std::pair<ScanId, std::size_t>> sums;
    std::set<ScanId> senders = members;
    Index longest = 0;
    group.round_steps = Circuit::longest_round;
    for (const DeliverId id : group.delivers) {
      const Deliver& deliver = graph_.delivers[id];
      const Edge& edge = graph_.edges[deliver.edge];
      const Range delays = traits_of(deliver.task.op).listed_synapses->delays();
      const Index lag = members.contains(edge.stream) ? edge.lag : 0;
      if (members.contains(edge.stream))
        group.round_steps = std::clamp<Index>(lag + delays.begin, 1, group.round_steps);
      longest = std::max(longest, lag + delays.end);
      sums.emplace(deliver.scan, deliver.channel);
      senders.insert(edge.stream);
    }
    const Index batch = target_.tile().streams[group.scans[0]].extent.n;
    Index cells = 0;
    Index flags = 0;
    for (const auto& [scan, channel] : sums) cells += padded(scan);
    for (const ScanId i : senders) flags += padded(i);
    group.round_steps = std::clamp<Index>(most_round_spikes / std::max<Index>(flags, 1) / batch, 1, group.round_steps);
    if (cells > Circuit::most_ring_cells / (longest + 2 * group.round_steps) || batch >= Circuit::most_batch ||
        flags >
            Circuit::most_ring_cells / std::max(graph_.coords.split.tiles(), batch / CircuitMemory::word_bits + 1)) {
      graph_.remark(group.scans[0],
                    "Its sparse connections are in no circuit, as their neurons times their longest lag pass 2^31.");
      return;
    }
    fuse(group, members);
    graph_.circuits.push_back(std::move(group));
  }

  void fuse(CircuitGroup& group, const std::set<ScanId>& members) {
    for (const ScanId i : group.scans) graph_.scans[i].circuit = graph_.circuits.size();
    std::map<std::pair<ScanId, Index>, EdgeId> sources;
    for (const DeliverId id : group.delivers) {
      Deliver& deliver = graph_.delivers[id];
      Edge& edge = graph_.edges[deliver.edge];
      deliver.is_fused = edge.in_circuit = true;
      std::erase_if(graph_.ties, [&](const Tie& tie) { return tie.owner == deliver.owner; });
      std::erase_if(graph_.assigns, [&](const Assign& assign) { return assign.tasks[0].owner == deliver.owner; });
      if (members.contains(edge.stream)) continue;
      // One edge serves all that have its lag, at the first phase that needs it.
      EdgeId& first = sources.emplace(std::pair(edge.stream, edge.lag), deliver.edge).first->second;
      if (graph_.scans[edge.reader].phase < graph_.scans[graph_.edges[first].reader].phase) first = deliver.edge;
    }
    for (const auto& [key, id] : sources) {
      graph_.edges[id].in_circuit = false;
      // Each rank reads its own tile, and the ranks then share their spikes.
      graph_.edges[id].cells = {};
      group.sources.push_back(id);
    }
  }

  Graph& graph_;
  const Target& target_;
  std::vector<ScanUses> uses_;
  std::set<ScanId> read_earlier_;  // a circuit would update them before their readers
};

}  // namespace

void find_circuits(Graph& graph, const Target& target) {
  if (target.options().fusion) CircuitFinder(graph, target).find();
}

}  // namespace gsyn
