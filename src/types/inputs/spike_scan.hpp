#pragma once

#include "types/inputs/array_reader.hpp"

namespace gsyn {

/// The one value besides 0 in the samples that so many steps show, or 1 if they have none. It stops reading at the
/// first value that rules that out. `most_steps` stands for a run that may go on, whose samples count only if they are
/// few enough to read. The answer depends on neither the threads nor the rank.
std::optional<float> scan_for_spike_height(const ArraySource& array, Index steps);

}  // namespace gsyn
