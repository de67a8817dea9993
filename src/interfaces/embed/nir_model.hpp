#pragma once

#include "files/params/value.hpp"
#include "gsyn/embed.hpp"

namespace gsyn::embed {

/// A NIR graph for a host: its inputs are fed, and only a reset restarts its layers.
struct NirModel {
  Value params;
  std::vector<std::string> outputs;  ///< the layers of its Output nodes
  std::vector<std::string> warnings;
};

bool is_nir(const Params& params);
NirModel read_nir_model(const std::string& file, const std::map<std::string, std::string>& flags);

}  // namespace gsyn::embed
