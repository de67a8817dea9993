#include "model/rank_model.hpp"

#include "ops/measure.hpp"

namespace gsyn {
namespace {

Box box_of(const Dims& origin, const Dims& extent) {
  return {{origin.n, origin.z, origin.y, origin.x, origin.f}, {extent.n, extent.z, extent.y, extent.x, extent.f}};
}

void tile_layer(Layer& layer, const Model& own) {
  const Seat& seat = own.seat;
  const Shape whole = layer.shape;
  LayerTiles& tiles = layer.tiles = {whole.space, Cover::same(seat.split, whole.space), {}};
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const Index parts = seat.split.parts[1 + axis];
    if (parts == 1 || whole.space[axis] < parts) continue;
    tiles.cut[1 + axis] = true;
    for (Index i = 0; i < parts; ++i) tiles.cover.ranges[axis][i] = share_of(whole.space[axis], parts, i);
  }

  const Dims corner = Dims::of(0, corner_of(seat.cells(tiles.cover)), 0);
  layer.shape.space = space_of(seat.cells(tiles.cover));
  Dynamics& dynamics = layer.dynamics;
  if (dynamics.on_tile && tiles.cut.any())
    dynamics.update = dynamics.on_tile(TileNumbers::of(whole.batched(1), corner, layer.shape.batched(1)));

  const auto slice = [&](std::optional<Weights>& values) {
    const bool by_element = values && values->shape.rows() > whole.neurons();
    if (!values || (tiles.cut.none() && !by_element)) return;
    const Range elements = by_element ? own.elements() : Range{0, 1};
    const Portion portion{box_of({}, whole.batched(by_element ? own.whole_batch : 1)).extent,
                          box_of(Dims::of(elements.begin, corner.space(), 0), layer.shape.batched(elements.size()))};
    values = values->sliced(WeightShape::flat(portion.box.count(), "neurons"), portion);
  };
  for (NeuronValues& start : dynamics.starts) slice(start.by_neuron);
  for (std::optional<Weights>& values : dynamics.parameters) slice(values);
}

void tile_watch(Watch& watch, const Model& own) {
  if (watch.of_weights()) {
    const Connection& c = own.connections[watch.part];
    watch.portion = c.tiles.stored;
    watch.extent = watch.portion.speaks ? c.wiring.weights->shape.layout.extent : Dims{};
    return;
  }
  const LayerTiles& tiles = own.layers[watch.part].tiles;
  const Box region = box_of(watch.origin, watch.extent);
  const Box tile =
      box_of(Dims::of(own.elements().begin, corner_of(own.seat.cells(tiles.cover)), 0), own.extent_of(watch.part));
  const Box both = region.overlap(tile);
  const auto corner_within = [&both](const Box& outer) {
    Extents corner = both.origin;
    std::ranges::transform(corner, outer.origin, corner.begin(), std::minus());
    return corner;
  };
  watch.portion = {
      region.extent, {corner_within(region), both.extent}, both.count() > 0 && own.seat.speaks(tiles.cut | batch_axis)};
  watch.origin = Dims::of(corner_within(tile));
  watch.extent = watch.portion.speaks ? Dims::of(both.extent) : Dims{};
  if (!watch.reduction) return;
  watch.reduction->result =
      watch.reduction->op.is<PackFlags>() ? PackFlags::words_of(watch.extent) : Measure::figures_of(watch.extent.n);
}

}  // namespace

Portion Model::portion_of(std::size_t layer, const Cover& cover, std::optional<Cells> all) const {
  if (!all) all = seat.cells(Cover::same(seat.split, layers[layer].tiles.whole));
  const Shape& shape = layers[layer].shape;
  const Cells own = seat.cells(cover);
  Portion portion = Portion::all_of({shape.features}, seat.speaks(cover.cut() | batch_axis));
  for (int axis = spatial_axes - 1; axis >= shape.first_axis(); --axis)
    portion = portion.stacked((*all)[axis].size(), own[axis].begin - (*all)[axis].begin, own[axis].size());
  return portion.stacked(whole_batch, elements().begin, elements().size());
}

Model rank_model(const Model& whole, const Seat& seat) {
  Model own = whole;
  own.seat = seat;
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
