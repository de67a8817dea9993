#pragma once

// A layer of the shape [N] has one cell, so tiles cannot cut it. In a sparse network whose other connections are
// dense or identities, its neurons can count as a line of cells instead. No neuron's number changes.

#include <utility>

#include "model/model.hpp"

namespace gsyn {

/// For each layer, whether it can.
std::vector<bool> can_become_lines(const Model& model);
void make_lines(Model& model);
/// The shape of a line's neurons as features. Any other stays as it is.
inline Shape as_declared(Shape shape) {
  if (shape.rank == 0) shape.features *= std::exchange(shape.space.back(), 1);
  return shape;
}
inline bool is_line(const Layer& layer) { return layer.shape.rank == 0 && layer.tiles.whole.back() > 1; }

}  // namespace gsyn
