#include <map>

#include "compiler/passes/passes.hpp"

namespace gsyn {
namespace {

// The steps for which the delivery's result stays the same.
Index period_of(const Graph& graph, const Deliver& deliver) {
  const Edge& edge = graph.edges[deliver.edge];
  const Index period = graph.streams[edge.stream].period;
  const bool weights_stay =
      !deliver.follows_other_weights && (!deliver.weights_change || deliver.weights_change->grid() % period == 0);
  return edge.lag == 0 && deliver.is_pure && weights_stay ? period : 1;
}

}  // namespace

// A channel holds the drive of one period only. A relay of nothing but held drive is held too.
void infer_periods(Graph& graph, const Target& target) {
  if (!target.options().held_drive) return;
  for (const ScanId i : by_phase(graph)) {
    const Scan& scan = graph.scans[i];
    if (scan.when != Schedule{}) continue;
    std::map<std::size_t, Index> channel_periods;
    std::set<Index> periods;
    for (const DeliverId id : scan.incoming) {
      Deliver& deliver = graph.delivers[id];
      const Index period = period_of(graph, deliver);
      if (period > 1 && channel_periods.emplace(deliver.channel, period).first->second == period)
        deliver.period = period;
      periods.insert(deliver.period);
    }
    if (scan.relays && periods.size() == 1) graph.streams[i].period = *periods.begin();
  }
}

}  // namespace gsyn
