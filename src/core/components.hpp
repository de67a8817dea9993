#pragma once

#include <cstddef>
#include <vector>

namespace gsyn {

/// The strongly connected components of a graph, each after all that lead to it. `sources[i]` lead to node i.
std::vector<std::vector<std::size_t>> ordered_components(const std::vector<std::vector<std::size_t>>& sources);

}  // namespace gsyn
