#include <bit>

#include "compiler/passes/passes.hpp"
#include "compute/ops/fused_update.hpp"

namespace gsyn {
namespace {

bool fits_an_update(const Deliver& deliver) {
  if (!deliver.pooling || deliver.pooling->pool.mode != Pool::Mode::max || !deliver.pooling->is_partition) return false;
  const Index cells = deliver.pooling->pool.window.taps();
  return cells > 1 && cells <= FusedUpdate::largest_pool && std::has_single_bit(static_cast<std::uint64_t>(cells)) &&
         deliver.preparation.empty() && !deliver.has_partial_sums;
}

}  // namespace

void fuse_pooling(Graph& graph, const Target& target) {
  if (!target.options().fusion) return;
  const std::vector<ScanUses> uses = ScanUses::of(graph);
  std::vector<bool> is_tied(graph.scans.size());
  for (const Tie& tie : graph.ties) is_tied[tie.first] = is_tied[tie.second] = true;
  for (DeliverId i = 0; i < graph.delivers.size(); ++i) {
    Deliver& deliver = graph.delivers[i];
    const Edge& edge = graph.edges[deliver.edge];
    Scan& pre = graph.scans[edge.stream];
    Scan& pooled = graph.scans[deliver.scan];
    const bool only_pools = pooled.relays && graph.streams[deliver.scan].type == ValueType::spikes() &&
                            !is_tied[deliver.scan] && !uses[deliver.scan].names_a_channel();
    if (!only_pools || !fits_an_update(deliver) || edge.lag > 0 || !pre.fires || pre.pooling ||
        !is_plain(pre, uses[edge.stream]) || !target.router().may_absorb(deliver, target.router().own_route()) ||
        !target.takes_blocks(graph, edge.stream, i))
      continue;
    pre.pooling = i;
    deliver.is_fused = true;
    pooled.fused_into = edge.stream;
    pooled.phase = pre.phase;
  }
}

}  // namespace gsyn
