#pragma once

#include "files/events/binning.hpp"
#include "files/formats/file.hpp"

namespace gsyn {

/// The array `frames` of a .npz file, as SpikingJelly saves it: counts of events, with the polarity before y and x.
BinnedEvents read_npz_frames(const InputFile& file, const Binning& binning);

}  // namespace gsyn
