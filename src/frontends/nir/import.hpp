#pragma once

#include "files/params/value.hpp"
#include "frontends/nir/assumptions.hpp"

namespace gsyn::nir {

struct ImportOptions : Choices {
  std::vector<std::string> inputs;  ///< each a path, or an Input's name, = and a path
  std::optional<Index> steps;       ///< of a sample
};

struct Import {
  Value params;  ///< with absolute paths, and its arrays held
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

/// Throws InputError, which names the node or the edge.
Import import_graph(Graph graph, const ImportOptions& options);

}  // namespace gsyn::nir
