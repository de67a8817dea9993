#pragma once

#include <filesystem>

#include "nir/importing.hpp"

namespace gsyn::nir {

/// Gives each Input of a graph its file, or else one sample of zeros.
class Inputs {
 public:
  Inputs(const Graph& graph, const std::vector<std::string>& arguments);

  Signal import(std::size_t node, Importing& state);
  /// Enough samples at once to fill a device, in rounds of even size.
  Index batch_for(double neurons) const;

 private:
  Extents shape_of(std::size_t node, Importing& state) const;

  const Graph& graph_;
  std::map<std::size_t, std::filesystem::path> files_;
  Index samples_ = 1;
  Index steps_ = 0;
};

}  // namespace gsyn::nir
