#pragma once

// The tasks of a batch normalisation in training. Its ops see the steps as further cells of each batch element.

#include "compiler/training/unrolling.hpp"

namespace gsyn {

/// Delivers the whole sample, and leaves its statistics in the place of their gradients.
void normalise_by_batch(Unrolling& unrolling, const Path& path, const Operand& channel, double beta);
/// Adds to the gradients of the scale and the shift, and blends that of the activity into `pre` unless it is absent.
void add_normalising_gradients(Unrolling& unrolling, const Path& path, Range steps, const Operand& channel,
                               const Operand& pre, double beta);

}  // namespace gsyn
