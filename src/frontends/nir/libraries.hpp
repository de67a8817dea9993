#pragma once

// What each library means by the files that it exports.

#include "frontends/nir/graph.hpp"

namespace gsyn::nir {

/// The step of snnTorch, and the usual one of SpikingJelly.
inline constexpr double common_step = 1e-4;
/// A time constant of this many steps takes nothing off a float32.
inline constexpr double steps_without_leak = 0x1p26;

struct Step {
  std::optional<double> length;
  std::string basis;  ///< why it has that length, or none
  bool is_proven = false;
};

struct Library {
  std::string name;
  std::vector<std::string> neurons;  ///< the types that it exports
  bool (*fits)(const Graph& graph);  ///< whether the graph has the marks of its exporter
  Step (*step)(const Graph& graph);
  Hints (*answers)(const Node& node);  ///< where they are not the plain ones
  bool keeps_sample_axes;              ///< whether an Input's shape may hold the batch or the steps of an example
  std::string lost;                    ///< the settings that its files do not reveal

  bool could_export(const Graph& graph) const;
  bool has(const Node& node) const;
};

/// The last is `nir`, the plain reading of the equations.
const std::vector<Library>& libraries();

/// Limits each decay factor to [0, 1], as snnTorch does when it runs and its exporter does not.
void clamp_decays(Graph& graph, std::vector<std::string>& notes);
/// Takes those axes off each Input that the node after it does not act on.
void drop_sample_axes(Graph& graph, std::vector<std::string>& notes);

}  // namespace gsyn::nir
