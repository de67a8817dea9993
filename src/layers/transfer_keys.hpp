#pragma once

#include "layers/neuron_keys.hpp"

namespace gsyn {

inline constexpr const char* thresholds_doc =
    "Each threshold gives 0 up to its level. Beyond it, soft gives V − threshold and hard gives V, and firm rises in a "
    "line to meet V at threshold + width.";

/// The slope of the Threshold that `transfer` and `width` describe.
inline PerNeuron threshold_slope(const LayerKeys& keys, const PerNeuron& level) {
  const std::string kind = keys.params.text("transfer");
  if (kind == "soft") return 1;
  static constexpr double steepest = std::numeric_limits<float>::max();
  if (kind == "hard") return steepest;
  if (level.least() < 0) keys.params.fail("threshold", "a firm threshold cannot be negative");
  if (!keys.params.has("width")) return 2;
  return PerNeuron::of([](double own, double width) { return std::min((own + width) / width, steepest); }, level,
                       keys["width"]);
}

}  // namespace gsyn
