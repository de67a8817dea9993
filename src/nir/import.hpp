#pragma once

#include "nir/graph.hpp"
#include "params/value.hpp"

namespace gsyn::nir {

struct ImportOptions {
  std::optional<double> dt;
  std::vector<std::string> inputs;  ///< each a path, or an Input's name, = and a path
  Hints answers;                    ///< to the questions()
};

struct Import {
  Value params;  ///< with absolute paths, and its arrays held
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

/// Throws InputError, which names the node or the edge.
Import import_graph(const Graph& graph, const ImportOptions& options);

}  // namespace gsyn::nir
