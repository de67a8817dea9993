#include "compute/ops/traits.hpp"

#include "compute/ops/movement.hpp"
#include "compute/ops/normalise.hpp"

namespace gsyn {

OpTraits traits_of(const AnyOp& op) {
  OpTraits traits;
  op.describe(traits);
  return traits;
}

void Conv::describe(OpTraits& traits) const { traits = {.is_divisible = true, .convolution = *this}; }

void ConvTranspose::describe(OpTraits& traits) const {
  forward.describe(traits);
  traits.transposed = true;
}

void Pool::describe(OpTraits& traits) const { traits = {.is_divisible = true, .pooling = *this}; }

void PoolWinners::describe(OpTraits& traits) { traits.gives_winners = true; }

void Copy::describe(OpTraits& traits) { traits.pooling = Pool{{}, Pool::Mode::sum}; }

void Sparse::describe(OpTraits& traits) const { traits.listed_synapses = *this; }

void Released::describe(OpTraits& traits) const { traits.listed_synapses = traits_of(delivery).listed_synapses; }

void TrackMoments::describe(OpTraits& traits) const { traits.tracking = *this; }

void BatchNorm::describe(OpTraits& traits) const {
  if (training) traits.batch_epsilon = epsilon;
}

void BatchNormBackward::describe(OpTraits& traits) const { forward.describe(traits); }

void Normalise::describe(OpTraits& traits) const {
  traits.normalises_rows_apart = kind == Kind::non_negative || !per_wide;
  traits.normalises_columns_apart = kind == Kind::non_negative || per_wide;
}

}  // namespace gsyn
