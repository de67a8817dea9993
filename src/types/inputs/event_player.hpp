#pragma once

#include "types/inputs/recordings.hpp"
#include "types/inputs/source_keys.hpp"

namespace gsyn {

/// Gives the source the readers that show these recordings.
void add_event_player(Source& source, const std::shared_ptr<const Recordings>& recordings, const Params& params);

}  // namespace gsyn
