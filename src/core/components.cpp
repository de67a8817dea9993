// Tarjan's algorithm, with a stack of its own, since a model's chain of layers may be long.

#include "core/components.hpp"

#include <algorithm>
#include <limits>

namespace gsyn {

std::vector<std::vector<std::size_t>> ordered_components(const std::vector<std::vector<std::size_t>>& sources) {
  constexpr std::size_t unseen = 0;
  constexpr std::size_t done = std::numeric_limits<std::size_t>::max();
  struct Visit {
    std::size_t node;
    std::size_t depth;  // in `open`, counted from 1
    std::size_t next_source;
  };
  std::vector<std::size_t> lowest(sources.size(), unseen);
  std::vector<std::size_t> open;
  std::vector<Visit> path;
  std::vector<std::vector<std::size_t>> components;
  const auto enter = [&](std::size_t node) {
    open.push_back(node);
    lowest[node] = open.size();
    path.push_back({node, open.size(), 0});
  };

  for (std::size_t root = 0; root < sources.size(); ++root) {
    if (lowest[root] == unseen) enter(root);
    while (!path.empty()) {
      Visit& visit = path.back();
      if (visit.next_source < sources[visit.node].size()) {
        const std::size_t source = sources[visit.node][visit.next_source];
        if (lowest[source] == unseen) {
          enter(source);
        } else {
          lowest[visit.node] = std::min(lowest[visit.node], lowest[source]);
          ++visit.next_source;
        }
        continue;
      }
      if (lowest[visit.node] == visit.depth) {
        const auto first = open.begin() + static_cast<std::ptrdiff_t>(visit.depth - 1);
        for (const std::size_t node : components.emplace_back(first, open.end())) lowest[node] = done;
        open.erase(first, open.end());
      }
      path.pop_back();
    }
  }
  return components;
}

}  // namespace gsyn
