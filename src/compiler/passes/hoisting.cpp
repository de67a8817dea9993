#include "compiler/passes/hoisting.hpp"

#include "compiler/passes/passes.hpp"

namespace gsyn {
namespace {

bool is_one_fixed_product(const Deliver& deliver, const Target& target) {
  return target.router().has_packed_route(deliver.task.op) && deliver.is_pure && !deliver.weights_change &&
         !deliver.follows_other_weights && deliver.preparation.empty() && deliver.before.empty() &&
         deliver.after.empty();
}

// A scan's only product costs least within its update.
bool may_fuse(const Graph& graph, const Target& target, ScanId i, const ScanUses& uses) {
  const Scan& scan = graph.scans[i];
  const auto is_product = [&graph](DeliverId id) { return graph.delivers[id].weights.buffer.has_value(); };
  return std::ranges::count_if(scan.incoming, is_product) == 1 && fits_fused_update(graph, i, uses, target);
}

}  // namespace

std::vector<DeliverId> hoistable_deliveries(const Graph& graph, const Target& target, std::span<const ScanUses> uses,
                                            std::span<const ScanId> scans) {
  const auto is_sparse_code = [&graph](ScanId i) { return graph.scans[i].is_sparse_code; };
  if (graph.windows.steps == 1 || graph.has_initial_step || std::ranges::any_of(scans, is_sparse_code)) return {};
  const std::set<ScanId> members(scans.begin(), scans.end());
  std::vector<DeliverId> hoisted;
  double bytes = 0;
  for (const ScanId i : scans) {
    const Scan& scan = graph.scans[i];
    if (scan.when != Schedule{} || may_fuse(graph, target, i, uses[i])) continue;
    std::vector<bool> keeps_one_frame = uses[i].channels;
    for (const DeliverId id : scan.incoming) {
      if (graph.delivers[id].period > 1) keeps_one_frame[graph.delivers[id].channel] = true;
    }
    for (const DeliverId id : scan.incoming) {
      const Deliver& deliver = graph.delivers[id];
      const ScanId stream = graph.edges[deliver.edge].stream;
      const double window_bytes = target.frame_bytes(i) * static_cast<double>(graph.windows.steps);
      if (!is_one_fixed_product(deliver, target) || keeps_one_frame[deliver.channel] ||
          graph.streams[stream].period > 1 || members.contains(graph.writer_of(stream)) ||
          bytes + window_bytes > target.block_budget())
        continue;
      bytes += window_bytes;
      hoisted.push_back(id);
    }
  }
  return hoisted;
}

}  // namespace gsyn
