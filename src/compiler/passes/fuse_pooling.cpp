#include <bit>

#include "compiler/passes/passes.hpp"
#include "compute/ops/fused_update.hpp"

namespace gsyn {
namespace {

bool fits_an_update(const Deliver& deliver) {
  if (!deliver.pooling || !deliver.pooling->is_partition) return false;
  const Index cells = deliver.pooling->pool.window.taps();
  return cells > 1 && cells <= FusedUpdate::largest_pool && std::has_single_bit(static_cast<std::uint64_t>(cells)) &&
         deliver.preparation.empty() && !deliver.has_partial_sums;
}

// Fuses each pooling that suits(deliver, the scan that it reads, the uses of all scans).
template <class Suits>
void fuse_where(Graph& graph, const Target& target, const Suits& suits) {
  if (!target.options().fusion) return;
  const std::vector<ScanUses> uses = ScanUses::of(graph);
  std::vector<bool> is_tied(graph.scans.size());
  for (const Tie& tie : graph.ties) is_tied[tie.first] = is_tied[tie.second] = true;
  for (DeliverId i = 0; i < graph.delivers.size(); ++i) {
    Deliver& deliver = graph.delivers[i];
    const Edge& edge = graph.edges[deliver.edge];
    Scan& pre = graph.scans[edge.stream];
    Scan& pooled = graph.scans[deliver.scan];
    const bool only_spikes = graph.streams[deliver.scan].type == ValueType::spikes() && !is_tied[deliver.scan] &&
                             !uses[deliver.scan].names_a_channel();
    if (!only_spikes || !fits_an_update(deliver) || edge.lag > 0 || pre.pooling || pre.fused_into ||
        !suits(deliver, edge.stream, uses) || !is_plain(pre, uses[edge.stream]) ||
        !target.router().may_absorb(deliver, target.router().own_route()) ||
        !target.takes_blocks(graph, edge.stream, i))
      continue;
    pre.pooling = i;
    deliver.is_fused = true;
    pooled.fused_into = edge.stream;
    pooled.phase = pre.phase;
  }
}

}  // namespace

void fuse_pooling(Graph& graph, const Target& target) {
  fuse_where(graph, target, [&graph](const Deliver& deliver, ScanId pre, const std::vector<ScanUses>& /*uses*/) {
    return graph.scans[pre].fires && graph.scans[deliver.scan].relays && deliver.pooling->pool.mode == Pool::Mode::max;
  });
}

void fuse_channel_pooling(Graph& graph, const Target& target) {
  if (graph.has_initial_step) return;
  fuse_where(graph, target, [&graph](const Deliver& deliver, ScanId pre, const std::vector<ScanUses>& uses) {
    const Scan& relay = graph.scans[pre];
    const Scan& neurons = graph.scans[deliver.scan];
    const auto excites = [&graph](DeliverId id) { return graph.delivers[id].channel == 0; };
    const bool relays_one_channel = relay.relays && graph.streams[pre].type.is_real() &&
                                    graph.streams[pre].period == 1 && !relay.incoming.empty() &&
                                    std::ranges::all_of(relay.incoming, excites) && !uses[pre].names_a_channel();
    return relays_one_channel && deliver.pooling->is_whole && deliver.channel == 0 && neurons.fires &&
           neurons.incoming.size() == 1 && is_plain(neurons, uses[deliver.scan]);
  });
}

}  // namespace gsyn
