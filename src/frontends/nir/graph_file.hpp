#pragma once

#include <filesystem>

#include "frontends/nir/graph.hpp"

namespace gsyn::nir {

/// A node of a nested graph is named after both, as in block.lif. Throws InputError.
Graph read_graph(const std::filesystem::path& path);
/// The file must be new, and is removed again if writing fails.
void write_graph(const Graph& graph, const std::filesystem::path& path);

}  // namespace gsyn::nir
