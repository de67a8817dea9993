#pragma once

// A layer of the shape [N] has one cell, so tiles cannot cut it. Where only sparse and identity connections join such
// layers, their neurons can count as a line of cells instead. No neuron's number changes.

#include "model/model.hpp"

namespace gsyn {

/// For each layer, whether it can.
std::vector<bool> can_become_lines(const Model& model);
void make_lines(Model& model);
inline bool is_line(const Layer& layer) { return layer.shape.rank == 0 && layer.tiles.whole.back() > 1; }

}  // namespace gsyn
