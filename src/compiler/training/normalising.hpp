#pragma once

// The tasks of a batch normalisation in training. Its ops see the steps as further cells of each batch element.

#include "compiler/training/unrolling.hpp"

namespace gsyn {

/// Takes the statistics of the whole sample, and sets the path's map. Returns the activity, as the path's own channel.
Operand normalise_by_batch(Unrolling& unrolling, const Path& path);
/// Adds to the gradients of the scale and the shift, and blends that of the activity into `pre` unless it is absent.
void add_normalising_gradients(Unrolling& unrolling, const Path& path, Range steps, const Operand& channel,
                               const Operand& pre, double beta);

}  // namespace gsyn
