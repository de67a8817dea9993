#pragma once

#include "compute/ops/backend.hpp"

namespace gsyn {

/// Bytes read plus bytes written per second: the best of several timings of a 1 GiB cudaMemcpy. It also puts the card
/// and the rate into the benchmark's report.
double report_copy_rate(Backend& backend);

}  // namespace gsyn
