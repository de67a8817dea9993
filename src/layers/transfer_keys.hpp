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
  if (kind == "hard") return std::numeric_limits<double>::infinity();
  if (level.least() < 0) keys.params.fail("threshold", "a firm threshold cannot be negative");
  if (!keys.params.has("width")) return 2;
  return PerNeuron::of([](double own, double width) { return (own + width) / width; }, level, keys["width"]);
}

}  // namespace gsyn
