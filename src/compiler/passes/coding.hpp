#pragma once

// What the kernels of sparse coding ask of a scan and its deliveries, in a loop or not.

#include "compiler/passes/passes.hpp"
#include "compute/ops/traits.hpp"

namespace gsyn {

inline bool convolves(const Deliver& deliver, bool transposed) {
  const OpTraits traits = traits_of(deliver.task.op);
  return traits.convolution && traits.convolution->groups == 1 && traits.transposed == transposed;
}

/// The factor of a delivery in the difference of the first two channels.
inline float gain_of(const Deliver& deliver) {
  return static_cast<float>(deliver.channel == 0 ? deliver.scale() : -deliver.scale());
}

/// Whether it updates on each step, and receives on no other occasion.
inline bool receives_only_in_steps(const Scan& scan) {
  return scan.when == Schedule{} && !(scan.initial && scan.initial->receives);
}

}  // namespace gsyn
