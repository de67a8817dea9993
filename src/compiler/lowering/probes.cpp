// Each array that a probe watches becomes a Record.

#include "compiler/lowering/lowering.hpp"

namespace gsyn {

void lower_probe(Lowering& lowering, std::size_t i) {
  const Probe& probe = lowering.model.probes[i];
  Graph& graph = lowering.graph;
  const Schedule when = probe.observation.schedule.schedule();
  for (std::size_t w = 0; w < probe.observation.watches.size(); ++w) {
    const Watch& watch = probe.observation.watches[w];
    Record record{lowering.model.layer_of(watch), &probe, lowering.array_of(watch.part, watch.variable), when};
    if (watch.variable.kind == Variable::Kind::activity) {
      record.source = lowering.read({.stream = watch.part,
                                     .reader = watch.part,
                                     .owner = &probe,
                                     .moment = Moment::end,
                                     .when = watch.summed ? Schedule{} : when,
                                     .record = graph.records.size()});
      record.edge = record.source.port->node;
    }
    record.source = record.source.crop(watch.origin, watch.extent);
    record.queue = lowering.add_queue(graph.taps, {i, {}, 1, when}, watch.frame(), probe);
    const Dims whole_frame = lowering.whole.probes[i].observation.watches[w].frame();
    record.typical_bytes =
        static_cast<double>(float_bytes(whole_frame.count())) / static_cast<double>(graph.coords.split.ranks());
    record.shard = watch.shard;
    if (watch.summed) record.sums = graph.buffers.add_tensor(watch.extent, probe);
    if (watch.reduction) {
      record.reduction =
          reducing(*watch.reduction, graph.layers[record.scan], {}, graph.buffers.add_frame(watch.frame(), probe));
    }
    record.has_initial = probe.observation.schedule.at_initial_step;
    graph.records.push_back(std::move(record));
  }
}

}  // namespace gsyn
