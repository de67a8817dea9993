#pragma once

// Between a checkpoint and the arrays of a run.

#include <map>

#include "files/formats/hdf5_file.hpp"
#include "runtime/engine/state.hpp"
#include "runtime/ranks/group.hpp"

namespace gsyn {

using NamedWeights = std::map<std::string, Weights>;

/// Those that no run changes, by their paths.
NamedWeights fixed_weights_of(const Model& model);

/// The fixed weights of a run, as they were when it started: their files may have changed since.
std::vector<StateArray> arrays_of(const NamedWeights& fixed, std::vector<StateArray> on_device, bool is_root);

/// Every rank calls it, and only the root has a file. A failed write is returned at the end, so that the ranks stay in
/// step.
std::exception_ptr save_arrays(Hdf5File* file, const std::vector<StateArray>& arrays, Group& ranks);

/// Every rank calls it, and the root gets the whole array.
std::vector<float> gather_array(const StateArray& array, Group& ranks);

/// Each rank reads its own parts. On the split that saved them it gets its own terms back, so that sums round alike.
void restore_arrays(const Hdf5File& file, const std::vector<StateArray>& arrays, bool same_split);

}  // namespace gsyn
