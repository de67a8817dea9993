#pragma once

#include "files/formats/pvp_writer.hpp"
#include "model/patch_order.hpp"

namespace gsyn {

/// How a connection's weights become the frames of a .pvp file.
struct WeightFrames {
  std::size_t owner = 0;  ///< its first weight set among the model's connections
  PatchOrder order;
  WeightShape shape;
  bool turned = false;  ///< for a transpose
  PvpHeader header;

  /// Throws InputError where the format cannot hold them.
  static WeightFrames of(const Model& model, std::size_t connection, bool compressed);
  /// `read` gives each weight set in PyTorch's order.
  void append(PvpWriter& writer, double time, const std::function<std::vector<float>(Index set)>& read) const;
};

/// The array of that name that the connection's learning rule keeps, as a Learning::Operand.
std::optional<std::size_t> learning_array(const Connection& c, std::string_view name);

}  // namespace gsyn
