#include "model/rank_model.hpp"

#include "compute/ops/traits.hpp"
#include "model/flat_layers.hpp"

namespace gsyn {
namespace {

Box box_of(const Dims& origin, const Dims& extent) {
  return {{origin.n, origin.z, origin.y, origin.x, origin.f}, {extent.n, extent.z, extent.y, extent.x, extent.f}};
}

void tile_layer(Layer& layer, const Model& own) {
  const RankCoords& coords = own.coords;
  const Shape whole = layer.shape;
  LayerTiles& tiles = layer.tiles = {whole.space, Partition::same(coords.split, whole.space), {}};
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const Index parts = coords.split.parts[1 + axis];
    if (parts == 1 || whole.space[axis] < parts) continue;
    tiles.cut[1 + axis] = true;
    for (Index i = 0; i < parts; ++i) tiles.partition.ranges[axis][i] = share_of(whole.space[axis], parts, i);
  }

  const Dims corner = Dims::of(0, corner_of(coords.cells(tiles.partition)), 0);
  layer.shape.space = space_of(coords.cells(tiles.partition));
  Dynamics& dynamics = layer.dynamics;
  const auto move = [&](AnyOp& op) {
    if (const auto on_tile = tiles.cut.any() ? traits_of(op).on_tile : nullptr)
      op = on_tile(TileNumbers::of(whole.batched(1), corner, layer.shape.batched(1)));
  };
  move(dynamics.update);
  for (InputEdge& edge : dynamics.input_edges) move(edge.op);

  const auto slice = [&](std::optional<Weights>& values) {
    const bool by_element = values && values->shape.rows() > whole.neurons();
    // Values by line repeat along it, so every tile can take them from the start.
    if (!values || values->shape.rows() < whole.neurons() || (tiles.cut.none() && !by_element)) return;
    const Range elements = by_element ? own.elements() : Range{0, 1};
    const Shard shard{box_of({}, whole.batched(by_element ? own.whole_batch : 1)).extent,
                      box_of(Dims::of(elements.begin, corner.space(), 0), layer.shape.batched(elements.size()))};
    values = values->sliced(WeightShape::flat(shard.box.count(), "neurons"), shard);
  };
  for (NeuronValues& start : dynamics.starts) slice(start.by_neuron);
  for (std::optional<Weights>& values : dynamics.parameters) slice(values);
}

void tile_watch(Watch& watch, const Model& own) {
  if (watch.of_weights()) {
    const Connection& c = own.connections[watch.part];
    watch.shard = c.tiles.stored;
    watch.extent = watch.shard.is_owner ? c.lowered.weights->shape.layout.extent : Dims{};
    return;
  }
  const LayerTiles& tiles = own.layers[watch.part].tiles;
  const Box region = box_of(watch.origin, watch.extent);
  const Box tile = box_of(Dims::of(own.elements().begin, corner_of(own.coords.cells(tiles.partition)), 0),
                          own.extent_of(watch.part));
  const Box both = region.overlap(tile);
  const auto corner_within = [&both](const Box& outer) {
    Extents corner = both.origin;
    std::ranges::transform(corner, outer.origin, corner.begin(), std::minus());
    return corner;
  };
  watch.shard = {region.extent,
                 {corner_within(region), both.extent},
                 both.count() > 0 && own.coords.is_owner(tiles.cut | batch_axis)};
  watch.origin = Dims::of(corner_within(tile));
  watch.extent = watch.shard.is_owner ? Dims::of(both.extent) : Dims{};
  if (watch.reduction) watch.reduction->result = traits_of(watch.reduction->op).reduced_extent(watch.extent);
}

}  // namespace

Shard Model::shard_of(std::size_t layer, const Partition& partition, std::optional<Cells> all) const {
  if (!all) all = coords.cells(Partition::same(coords.split, layers[layer].tiles.whole));
  const Shape& shape = layers[layer].shape;
  const Cells own = coords.cells(partition);
  const bool as_line = is_line(layers[layer]);
  Shard shard =
      Shard::all_of(as_line ? Extents{} : Extents{shape.features}, coords.is_owner(partition.cut() | batch_axis));
  for (int axis = spatial_axes - 1; axis >= shape.first_axis() - (as_line ? 1 : 0); --axis)
    shard = shard.stacked((*all)[axis].size(), own[axis].begin - (*all)[axis].begin, own[axis].size());
  return shard.stacked(whole_batch, elements().begin, elements().size());
}

Model rank_model(const Model& whole, const RankCoords& coords) {
  Model own = whole;
  own.coords = coords;
  own.whole_batch = whole.simulation.batch;
  own.simulation.batch = own.elements().size();
  for (Layer& layer : own.layers) tile_layer(layer, own);
  tile_connections(whole, own);
  for (Probe& probe : own.probes) {
    for (Watch& watch : probe.observation.watches) tile_watch(watch, own);
  }
  return own;
}

}  // namespace gsyn
