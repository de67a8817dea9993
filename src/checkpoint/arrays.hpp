#pragma once

// Between a checkpoint and the arrays of a run.

#include "checkpoint/hdf5_file.hpp"
#include "engine/state.hpp"

namespace gsyn {

using FixedWeights = std::vector<std::pair<std::string, Weights>>;

/// Those that no run changes, with their paths.
FixedWeights fixed_weights_of(const Model& model);

/// Every rank calls it, and only the root has a file.
void save_arrays(Hdf5File* file, const std::vector<StateArray>& arrays, Group& ranks);
void save_weights(Hdf5File& file, const FixedWeights& all);

/// Each rank reads its own parts. On the split that saved them it gets its own terms back, so that sums round alike.
void restore_arrays(const Hdf5File& file, const std::vector<StateArray>& arrays, bool same_split);

/// Follows the key simulation.weights_from, where the model has it.
void take_weights_from_checkpoint(Model& model, Group& ranks);

}  // namespace gsyn
