#pragma once

#include "types/layers/neurons.hpp"

namespace gsyn {

/// `threshold`, `rest`, `reset`, `refractory` and `start`, with these defaults.
Keys firing_keys(const std::string& threshold, const std::string& rest, const std::string& refractory);

/// Checks those keys, and gives the parameters that do not follow from them by name.
ParameterValues read_firing(const LayerKeys& keys);

inline Key membrane_key() { return time_constant_key("tau", "The membrane time constant, in the unit of `dt`."); }

}  // namespace gsyn
