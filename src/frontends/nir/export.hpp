#pragma once

#include "frontends/nir/graph.hpp"
#include "model/model.hpp"

namespace gsyn::nir {

struct Export {
  Graph graph;
  std::vector<std::string> notes;
};

/// One step of the model lasts `step` in the graph's times. Throws InputError with a line for each thing that NIR
/// cannot express.
Export export_model(Model model, double step);

}  // namespace gsyn::nir
