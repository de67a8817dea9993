#pragma once

// What a run carries from one step to the next, in a form that depends on neither the plan nor the device.

#include "runtime/engine/arena.hpp"

namespace gsyn {

struct StateArray {
  std::string name;  ///< a path, such as layers/cells/states/v
  Shard shard;
  std::function<std::vector<float>()> read;
  std::function<void(std::span<const float>)> write;
  /// Whether the first axis has a term for each of several ranks, of which only the sum counts.
  bool has_terms = false;
  bool of_integers = false;  ///< whether the floats carry the bits of int32 numbers
  bool is_optional = false;  ///< whether a checkpoint may lack it, which leaves it zero
};

/// The arrays as they are after this many steps. They refer to the arena.
std::vector<StateArray> state_arrays(const Model& model, const Graph& graph, const Arena& arena, Index step);
/// The weights that no run changes, apart from those of listed synapses, which have no place in a tile.
std::vector<StateArray> fixed_arrays(const Model& model, const Graph& graph, const Arena& arena);
/// The latest activity of the layers that a host reads. No step needs it, so it cannot be written.
std::vector<StateArray> activity_arrays(const Model& model, const Graph& graph, const Arena& arena);

}  // namespace gsyn
