#pragma once

#include "core/index.hpp"

namespace gsyn {

/// The main memory that this process can still take, within the limits of its control group and its address space.
Index available_host_bytes();

}  // namespace gsyn
