#pragma once

#include "interfaces/jobs/report.hpp"

namespace gsyn {

/// Prints the firing rates, the routes, the probes' results and the speed, and warns of silent or saturated layers.
void print_summary(const Job& job, const RunResult& result);

/// Names the layers that never fired, or always did, and the connections whose weights ruled out the tensor cores.
void warn_of_extremes(const Job& job, const RunResult& result);

}  // namespace gsyn
