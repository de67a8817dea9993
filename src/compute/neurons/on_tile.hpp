#pragma once

#include "compute/ops/update.hpp"

namespace gsyn {

/// From a neuron's number within a tile to its number within the layer.
struct TileNumbers {
  Index first = 0;
  /// The neurons of one row of the tile, and those of the layer that lie between two such rows; likewise for sheets.
  Index row = 1;
  Index row_gap = 0;
  Index sheet = 1;
  Index sheet_gap = 0;

  static TileNumbers of(const Dims& layer, const Dims& corner, const Dims& tile) {
    const Layout whole = Layout::nhwc(layer);
    return {whole.at(corner), tile.x * tile.f, (layer.x - tile.x) * tile.f, tile.y * tile.x * tile.f,
            (layer.y - tile.y) * whole.stride.y};
  }
  GSYN_HOST_DEVICE Index operator()(Index neuron) const {
    return first + neuron + neuron / row * row_gap + (neuron < sheet ? 0 : neuron / sheet * sheet_gap);
  }
};

/// A neuron that draws random numbers, in a layer of which this rank holds a tile. It draws those that it would in the
/// whole layer.
template <class Neuron>
struct OnTile : Neuron {
  TileNumbers numbers;

  GSYN_HOST_DEVICE float step(const typename Neuron::Channels& channels, typename Neuron::State& state,
                              const Site& site) const {
    return Neuron::step(channels, state, {site.step, site.sample, numbers(site.neuron)});
  }
};

}  // namespace gsyn
