#include "compiler/passes/passes.hpp"

#include <numeric>

namespace gsyn {

void run_passes(Graph& graph, const Target& target) {
  for (const auto& pass :
       {specialise_neurons, infer_types,      infer_periods, find_circuits,    choose_windows, fuse_channel_pooling,
        fuse_pooling,       find_recurrences, form_stages,   fuse_recurrences, choose_stores,  fuse_coding_loops,
        fuse_code_products, fuse_updates,     elide_copies,  choose_blocks,    confirm_fusion, place_buffers,
        partition,          lay_out_circuits, order_tasks,   fuse_totals,      chain_tasks})
    pass(graph, target);
}

std::vector<ScanId> by_phase(const Graph& graph) {
  std::vector<ScanId> order(graph.scans.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&graph](ScanId i) { return graph.scans[i].phase; });
  return order;
}

}  // namespace gsyn
