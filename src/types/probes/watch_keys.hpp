#pragma once

// The keys that say which array a probe watches.

#include "model/registry.hpp"

namespace gsyn {

Key watched_layer_key();
Key variable_key();
Key region_key();
Key chosen_neurons_key();
Key format_key(std::string doc);

struct Watched {
  Watch watch;
  Shape region;
  std::vector<Index> chosen{};  ///< with the key neurons: their places in the watch. The region is then their list.
};

/// From `layer` and, where the type has them, `variable` and `region`.
Watched read_watch(Params& params, const Model& model);

/// The first weight set of the one that `connection` names.
std::size_t read_watched_connection(const Params& params, const Model& model);

}  // namespace gsyn
