#pragma once

// Whether a card runs gsyn's kernels, found out before the card is chosen. Both throw DeviceUnavailable.

#include <string>

#include "cudakernels/card.hpp"

namespace gsyn::cuda {

/// Loads a kernel that was built like all the others. `card` names the current one.
void try_built_kernels(const std::string& card);
/// Loads NVRTC, and runs a kernel that it has compiled.
void try_compiled_kernels(const Card& card);

}  // namespace gsyn::cuda
