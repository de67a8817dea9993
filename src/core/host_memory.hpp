#pragma once

#include "core/index.hpp"

namespace gsyn {

/// The main memory that this process can still take, within its own limits and those of its control group.
Index available_host_bytes();

/// The most main memory that this process has had resident.
Index peak_host_bytes();

}  // namespace gsyn
