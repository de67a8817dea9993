#pragma once

#include "core/layout.hpp"

namespace gsyn {

/// From a neuron's number within a tile to its number within the layer. Neighbours in a row stay neighbours.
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
  GSYN_HOST_DEVICE bool is_whole() const { return (first | row_gap | sheet_gap) == 0; }
  GSYN_HOST_DEVICE Index operator()(Index neuron) const {
    if (is_whole()) return neuron;
    return first + neuron + neuron / row * row_gap + (neuron < sheet ? 0 : neuron / sheet * sheet_gap);
  }
  /// The other way. A neuron of another tile gets a number that this one lacks.
  GSYN_HOST_DEVICE Index within(Index neuron) const {
    const Index line = row + row_gap;
    const Index plane = sheet / row * line + sheet_gap;
    const Index rest = (neuron - first) % plane;
    if (neuron < first || rest % line >= row || rest / line >= sheet / row) return -1;
    return (neuron - first) / plane * sheet + rest / line * row + rest % line;
  }
};

}  // namespace gsyn
