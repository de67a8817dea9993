// An identity of floats, as in a membrane shortcut, needs no work where nothing else adds to its channel in memory.

#include "compiler/passes/passes.hpp"
#include "compute/ops/traits.hpp"

namespace gsyn {
namespace {

bool is_plain_copy(const Deliver& deliver, const Target& target) {
  return traits_of(deliver.task.op).copies() && deliver.scale() == 1 && !deliver.has_partial_sums &&
         deliver.preparation.empty() && deliver.before.empty() && deliver.after.empty() &&
         target.router().may_absorb(deliver, target.router().own_route());
}

// A channel has no gaps.
bool is_laid_out_as_channel(const Graph& graph, const Deliver& deliver) {
  const Edge& edge = graph.edges[deliver.edge];
  const Stream& stream = graph.streams[edge.stream];
  return !is_packed(edge.storage) && stream.halo.empty() && stream.extent == graph.streams[deliver.scan].extent;
}

bool lasts_until_update(const Graph& graph, const Deliver& deliver) {
  const Edge& edge = graph.edges[deliver.edge];
  // A copy is filled only on the steps of the delivery.
  if (edge.store != edge.stream) return deliver.period == 1;
  const auto shares_phase = [&](ScanId i) { return graph.scans[i].phase == graph.scans[deliver.scan].phase; };
  return edge.lag == 0 || !(shares_phase(edge.stream) || shares_phase(graph.writer_of(edge.stream)));
}

}  // namespace

void elide_copies(Graph& graph, const Target& target) {
  // The initial step adds to channels.
  if (!target.options().fusion || graph.has_initial_step) return;
  const std::vector<ScanUses> uses = ScanUses::of(graph);
  for (ScanId i = 0; i < graph.scans.size(); ++i) {
    const Scan& scan = graph.scans[i];
    if (scan.circuit || scan.coding || scan.fused_into || uses[i].input) continue;
    std::vector<int> writers(scan.channels.size());
    for (const DeliverId id : scan.incoming) writers[graph.delivers[id].channel] += graph.delivers[id].is_fused ? 0 : 1;
    for (const DeliverId id : scan.incoming) {
      Deliver& deliver = graph.delivers[id];
      if (!deliver.is_fused && writers[deliver.channel] == 1 && !uses[i].channels[deliver.channel] &&
          is_plain_copy(deliver, target) && is_laid_out_as_channel(graph, deliver) &&
          lasts_until_update(graph, deliver))
        deliver.is_fused = deliver.is_elided = true;
    }
  }
}

}  // namespace gsyn
