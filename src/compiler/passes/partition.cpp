#include <map>

#include "compiler/graph/exchange.hpp"
#include "compiler/passes/passes.hpp"

namespace gsyn {

void partition(Graph& graph, const Target& /*target*/) {
  std::map<StoreId, Partition> needed;
  for (const Edge& edge : graph.edges) {
    const LayerTiles& tiles = graph.streams[edge.stream].tiles;
    if (!edge.store || tiles.cut.none() || edge.cells == Partition{} ||
        edge.cells.merged(tiles.partition) == tiles.partition)
      continue;
    Partition& cells = needed.emplace(*edge.store, tiles.partition).first->second;
    cells = cells.merged(edge.cells);
    graph.stores[*edge.store].read_after_update |= edge.lag == 0 || edge.store != edge.stream;
  }
  for (const auto& [id, cells] : needed) {
    Store& store = graph.stores[id];
    const Stream& stream = graph.streams[store.stream];
    const bool travels_packed = store.keeps_packed || stream.type == ValueType::spikes();
    store.wire = add_wire(graph.buffers, route_halo(graph.coords, stream.tiles, cells, stream.border, stream.halo),
                          {travels_packed ? stream.type : ValueType{}}, stream.extent, *stream.owner);
    graph.buffers[*store.wire->buffer.buffer].frames = graph.stages[store.stage].block_steps;
  }
}

}  // namespace gsyn
