#include "compute/ops/synapses.hpp"

#include "compute/ops/traits.hpp"

namespace gsyn {

bool SynapseWalk::knows(const AnyOp& op) { return traits_of(op).pairing.has_value(); }

SynapseWalk::SynapseWalk(const AnyOp& op, const Dims& in, const Dims& out) : in_(in), out_(out) {
  const Pairing pairing = traits_of(op).pairing.value_or(Pairing{});
  conv_ = pairing.conv;
  dense_ = pairing.flattens;
  local_ = pairing.local;
  transposed_ = !pairing.pre_is_wide;
}

}  // namespace gsyn
