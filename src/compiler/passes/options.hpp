#pragma once

#include <string>

#include "compute/ops/kernel.hpp"

namespace gsyn {

/// By Precision.
inline constexpr std::array precision_names{"float32", "tf32", "float16"};

/// How a model is to be computed. None of it changes what is computed, beyond rounding.
struct PlanOptions {
  std::string route = "auto";  ///< for each connection that has it and names none of its own
  Precision precision = Precision::float32;
  bool fusion = true;         ///< a delivery, the neuron update and pooling share a kernel
  bool pruning = true;        ///< activity is stored only in the forms that something reads
  bool held_drive = true;     ///< what a held input delivers is computed once for each sample
  bool time_blocking = true;  ///< layers outside feedback loops run many steps at a time
};

}  // namespace gsyn
