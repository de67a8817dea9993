#pragma once

#include "files/params/params.hpp"

namespace gsyn {

/// Where the params have `time_key`, puts its time or list of times in its place as the whole steps of `steps_key`.
void resolve_time(Params& params, const std::string& time_key, const std::string& steps_key, double dt, Index least,
                  Index most);

}  // namespace gsyn
