#pragma once

#include "model/model.hpp"

namespace gsyn {

/// The model that one rank runs: its share of the batch, its tile of each layer and its slice of the weights. Parts
/// keep their positions. The planner takes only such a model, also for a single rank.
Model rank_model(const Model& whole, const RankCoords& coords);

/// Sets the tiles of each connection, and fits its ops and weights to them. The layers must have their tiles.
void tile_connections(const Model& whole, Model& own);

}  // namespace gsyn
