#pragma once

#include <filesystem>

#include "frontends/nir/import.hpp"
#include "frontends/nir/importing.hpp"

namespace gsyn::nir {

/// Gives each Input of a graph its file, or else one sample of zeros.
class Inputs {
 public:
  Inputs(const Graph& graph, const ImportOptions& options);

  Signal import(std::size_t node, Importing& state);
  /// Enough samples at once to fill a device, in rounds of even size.
  Index batch_for(double neurons) const;

 private:
  Extents shape_of(std::size_t node, Importing& state) const;
  void show_zeros(std::size_t layer, const Extents& shape, Importing& state);
  void show_file(const std::filesystem::path& path, const Extents& shape, Mapping& keys);

  const Graph& graph_;
  std::map<std::size_t, std::filesystem::path> files_;
  Index samples_ = 1;
  std::optional<Index> given_steps_;
  std::optional<Index> steps_;  ///< of a sample, where the user or a file has said
  Index zero_steps_ = 0;
};

}  // namespace gsyn::nir
